# Installing, and what is shipped. The Makefile includes this.

PKGLIBDIR  ?= $(shell $(PG_CONFIG) --pkglibdir)
PGEXTENSIONDIR ?= $(shell $(PG_CONFIG) --sharedir)/extension
EXTENSION  := ckptd.control ckptd--1.sql
MANDIR     ?= $(PREFIX)/share/man
BASHDIR    ?= $(PREFIX)/share/bash-completion/completions
ZSHDIR     ?= $(PREFIX)/share/zsh/site-functions
SHAREDIR   := $(PREFIX)/share/ckptd

UNITS    := $(wildcard systemd/*.service)
# Each unit but the daemon's runs the program of its own name.
PROGRAMS := build/ckptctl $(patsubst systemd/%.service,build/%,$(wildcard systemd/ckptd-*.service))
MANUALS  := $(patsubst %.scd,build/%,$(wildcard man/*.scd))
# The manual links to these.
EXAMPLES := $(foreach folder,$(wildcard contrib deploy),$(shell find $(folder) -type f))
RELEASE  := ckptd-$(VERSION)

# Who answers for the packages, as "Name <address>". The project has no address of its own.
export PACKAGER

.PHONY: install install-daemon install-module uninstall dist deb rpm

daemon: $(MANUALS)

build/man/%: man/%.scd
	@mkdir -p $(@D)
	scdoc <$< >$@

# An action takes a mode, a source and a destination. The blank line ends its command.
define put
install -D -m $(1) $(2) '$(DESTDIR)$(3)'

endef
define remove
rm -f '$(DESTDIR)$(3)'

endef
into = $(foreach path,$(3),$(call $(1),$(2),$(path),$(4)/$(notdir $(path))))

# Applies an action to all that is shipped, apart from the module and the configuration.
define shipped
$(call into,$(1),755,build/ckptd,$(PREFIX)/sbin)
$(call into,$(1),755,$(PROGRAMS),$(PREFIX)/bin)
$(call into,$(1),644,$(UNITS),$(UNITDIR))
$(call $(1),644,systemd/ckptd.sysusers,$(PREFIX)/lib/sysusers.d/ckptd.conf)
$(call into,$(1),644,README.md CHANGELOG.md CONTRIBUTING.md LICENSE $(wildcard $(LIBBPF)/LICENSE.*),$(DOCDIR))
$(foreach path,$(EXAMPLES),$(call $(1),644,$(path),$(DOCDIR)/$(path)))
$(call into,$(1),644,$(wildcard docs/*.*),$(DOCDIR)/docs)
$(call into,$(1),644,$(wildcard docs/contributing/*),$(DOCDIR)/docs/contributing)
$(call into,$(1),644,$(wildcard tools/dashboards/*),$(SHAREDIR))
$(call into,$(1),644,$(wildcard tools/completion/_*),$(ZSHDIR))
$(foreach script,$(wildcard tools/completion/*.bash),\
	$(call $(1),644,$(script),$(BASHDIR)/$(basename $(notdir $(script)))))
$(foreach n,1 5 8,$(call into,$(1),644,$(filter %.$(n),$(MANUALS)),$(MANDIR)/man$(n)))
endef

install: install-daemon install-module

install-daemon: daemon
	$(call shipped,put)
	sed -i 's|/usr/local|$(PREFIX)|' $(foreach unit,$(notdir $(UNITS)),'$(DESTDIR)$(UNITDIR)/$(unit)')
	sed -i 's|/etc/ckptd|$(SYSCONFDIR)/ckptd|g' '$(DESTDIR)$(MANDIR)/man8/ckptd.8' \
		'$(DESTDIR)$(MANDIR)/man5/ckptd.ini.5'
	test -e '$(DESTDIR)$(CONFIG_FILE)' || install -D -m 644 conf/ckptd.ini '$(DESTDIR)$(CONFIG_FILE)'
ifeq ($(DESTDIR),)
	! test -d /run/systemd/system || \
		{ systemd-sysusers '$(PREFIX)/lib/sysusers.d/ckptd.conf' && systemctl daemon-reload; }
endif

install-module: $(MODULE)
	$(call put,755,$(MODULE),$(PKGLIBDIR)/ckptd.so)
	$(call into,put,644,$(EXTENSION:%=pg/%),$(PGEXTENSIONDIR))

# A configuration that was edited stays, and so do drop-in files, the user and the state directory.
uninstall:
ifeq ($(DESTDIR),)
	@scripts/warn-if-preloaded '$(PG_MAJOR)' "$$($(PG_CONFIG) --bindir)/postgres" '$(PKGLIBDIR)/ckptd.so'
	@echo 'A cluster that still has ckptd in shared_preload_libraries will not start again.'
endif
	$(call shipped,remove)
	rm -f '$(DESTDIR)$(PKGLIBDIR)/ckptd.so' $(EXTENSION:%='$(DESTDIR)$(PGEXTENSIONDIR)/%')
	rm -rf '$(DESTDIR)$(DOCDIR)' '$(DESTDIR)$(SHAREDIR)'
	! cmp -s conf/ckptd.ini '$(DESTDIR)$(CONFIG_FILE)' || { rm '$(DESTDIR)$(CONFIG_FILE)' && \
		rmdir --ignore-fail-on-non-empty '$(DESTDIR)$(dir $(CONFIG_FILE))'; }
ifeq ($(DESTDIR),)
	! test -d /run/systemd/system || systemctl daemon-reload
endif

# The files that git tracks, as they are now. An unpacked tarball has no git, and holds only those.
LIST_SOURCES = $(if $(wildcard .git),git ls-files -z,\
	find . \( -path ./build -o -name __pycache__ \) -prune -o ! -type d -printf '%P\0')

dist: build/$(RELEASE).tar.gz

build/$(RELEASE).tar.gz: FORCE
	@mkdir -p $(@D)
	$(LIST_SOURCES) >build/sources
	LC_ALL=C sort -z -o build/sources build/sources
	tar --create --gzip --file=$@ --owner=0 --group=0 --numeric-owner --mode=u+w,go=rX \
		--transform='s|^|$(RELEASE)/|S' --null --files-from=build/sources

# Debian's builds of the servers whose headers are installed. debian/pgversions narrows them down.
DEB_MAJORS ?= $(patsubst /usr/include/postgresql/%/server/postgres.h,%,\
	$(wildcard /usr/include/postgresql/*/server/postgres.h))

# From a copy, since the package's build cleans its tree. This make's variables must not reach it.
deb: dist
	@test -n '$(strip $(DEB_MAJORS))' || \
		{ echo 'No postgresql-server-dev-NN is installed; try: sudo make packages'; exit 1; }
	@dpkg-parsechangelog --show-field Version | grep -qxF '$(VERSION)' || \
		{ echo 'debian/changelog needs an entry for $(VERSION)'; exit 1; }
	rm -rf build/deb
	mkdir build/deb
	tar --extract --file=build/$(RELEASE).tar.gz --directory=build/deb
	test -z "$$PACKAGER" || perl -pi -e 's/^(Maintainer:| --) \KThe ckptd developers <>/$$ENV{PACKAGER}/' \
		build/deb/$(RELEASE)/debian/control.in build/deb/$(RELEASE)/debian/changelog
	cd build/deb/$(RELEASE) && unset MAKEFLAGS MFLAGS MAKELEVEL && \
		PG_SUPPORTED_VERSIONS='$(strip $(DEB_MAJORS))' pg_buildext updatecontrol && \
		LIBBPF='$(abspath $(LIBBPF))' dpkg-buildpackage --no-sign \
			$(if $(STATIC_LIBBPF),--build-profiles=pkg.ckptd.static-libbpf)
	rm -rf build/deb/$(RELEASE)

# The servers from PostgreSQL's own RPMs whose headers are installed, or else that of PG_CONFIG.
RPM_MAJORS ?= $(or $(patsubst /usr/pgsql-%/include/server/postgres.h,%,\
	$(wildcard /usr/pgsql-??/include/server/postgres.h)),$(PG_MAJOR))
rpm_pg_config = $(or $(wildcard /usr/pgsql-$(1)/bin/pg_config),$(if $(filter $(1),$(PG_MAJOR)),$(PG_CONFIG)),\
	$(error PostgreSQL $(1) is neither in /usr/pgsql-$(1) nor the server of PG_CONFIG))

# Where rpm did not install the system, it knows of no package, and could find no dependency.
RPMBUILD = unset MAKEFLAGS MFLAGS MAKELEVEL && rpmbuild -ba --define '_topdir $(CURDIR)/build/rpm/work' \
	--define '_sourcedir $(CURDIR)/build' --define '_rpmdir $(CURDIR)/build/rpm' \
	--define '_srcrpmdir $(CURDIR)/build/rpm' --define '_build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm' \
	--define "packager $${PACKAGER:-The ckptd developers}" $$(rpm --quiet --query rpm || echo --nodeps)

define module_rpm
sed 's/PGVERSION/$(1)/' rpm/module.spec.in >build/rpm/work/ckptd_$(1).spec
$(RPMBUILD) --define 'pg_config $(call rpm_pg_config,$(1))' build/rpm/work/ckptd_$(1).spec

endef

rpm: dist
	@command -v rpmbuild >/dev/null || { echo 'There is no rpmbuild; try: sudo scripts/need-packages rpm'; exit 1; }
	@test -n '$(strip $(RPM_MAJORS))' || { echo 'No postgresqlNN-devel is installed; try: sudo make packages'; exit 1; }
	@! grep -L '^Version: *$(VERSION)$$' rpm/*.spec* | sed 's/$$/ needs the version $(VERSION)/' | grep .
	rm -rf build/rpm
	mkdir -p build/rpm/work
	$(RPMBUILD) rpm/ckptd.spec
	$(foreach major,$(RPM_MAJORS),$(call module_rpm,$(major)))
	rm -rf build/rpm/work
