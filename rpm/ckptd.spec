# Red Hat's rpm defines these, and Debian's does not.
%{!?_unitdir:%global _unitdir %{_exec_prefix}/lib/systemd/system}
%{!?_sysusersdir:%global _sysusersdir %{_exec_prefix}/lib/sysusers.d}

Name:           ckptd
Version:        0.1.0
Release:        1%{?dist}
Summary:        Daemon that ends PostgreSQL's checkpoint stalls
Group:          Applications/Databases
License:        BSD-2-Clause AND (BSD-2-Clause OR GPL-2.0-only)
Source0:        ckptd-%{version}.tar.gz

BuildRequires:  bpftool
BuildRequires:  clang >= 12
BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  pkgconfig(inih)
BuildRequires:  pkgconfig(jansson)
BuildRequires:  pkgconfig(libbpf) >= 1.0
BuildRequires:  pkgconfig(libmicrohttpd)
BuildRequires:  pkgconfig(libseccomp) >= 2.5
BuildRequires:  pkgconfig(libsystemd)
BuildRequires:  scdoc
Requires(post): systemd
Requires(preun): systemd
Requires(postun): systemd

%global units ckptd.service ckptd-exporter.service
%global layout PREFIX=%{_prefix} SYSCONFDIR=%{_sysconfdir}

%description
ckptd watches dirty pages and disk latency with eBPF, learns what the disk
can take, and writes the kernel's backlog out at that pace. PostgreSQL is
neither changed nor restarted. It needs Linux 5.10 or later, and ext4 or XFS.

This package has the daemon and its tools. Installing it does not start or
enable a service.

%prep
%setup -q

%build
# Where rpm has no flags of its own, the Makefile's are the better ones.
%{?build_ldflags:%set_build_flags}
%make_build daemon %{layout}

%install
make install-daemon %{layout} DESTDIR=%{buildroot}
mkdir %{buildroot}%{_sysconfdir}/ckptd/ckptd.ini.d
gzip -9n %{buildroot}%{_mandir}/man?/*
# Where there is a debuginfo package, that does the stripping.
%{!?_enable_debug_packages:strip %{buildroot}%{_prefix}/*bin/*}

%check
build/ckptd --config conf/ckptd.ini --check-config

# Not systemd's macros: they follow the presets, which may enable the service.
%post
systemd-sysusers %{_sysusersdir}/ckptd.conf || :
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi

%preun
if [ "$1" -eq 0 ]; then
    systemctl --quiet --no-reload disable %{units} || :
    if [ -d /run/systemd/system ]; then
        systemctl stop %{units} || :
    fi
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    if [ "$1" -ge 1 ]; then
        systemctl try-restart %{units} || :
    fi
fi

%files
%dir %{_datadir}/doc/ckptd
%license %{_datadir}/doc/ckptd/LICENSE
%doc %{_datadir}/doc/ckptd/*.md
%doc %{_datadir}/doc/ckptd/*/
%dir %{_sysconfdir}/ckptd
%dir %{_sysconfdir}/ckptd/ckptd.ini.d
%config(noreplace) %{_sysconfdir}/ckptd/ckptd.ini
%{_prefix}/sbin/ckptd
%{_bindir}/ckptctl
%{_bindir}/ckptd-exporter
%{_unitdir}/ckptd*.service
%{_sysusersdir}/ckptd.conf
%{_datadir}/ckptd/
%{_datadir}/bash-completion/
%{_datadir}/zsh/
%{_mandir}/man?/ckpt*

%changelog
* Fri Dec 25 2026 The ckptd developers - 0.1.0-1
- First release.
