ckptd(8)

# NAME

ckptd - pace PostgreSQL's checkpoints to what the disk can take

# SYNOPSIS

*ckptd* [*--config* _FILE_] [*--check-config* | *--dump-config*] [*--verbose*]

# DESCRIPTION

*ckptd* watches dirty pages and disk latency with eBPF, learns what each disk
can take, and starts the writeback of PostgreSQL's files at that pace. Commits
then do not queue behind a checkpoint's burst. It finds the running clusters by
itself, and they need no restart.

An optional module paces the checkpointer's own writes and fsyncs too. To load
it, add *ckptd* to *shared_preload_libraries*. If the daemon dies or hangs, the
checkpointer is back to its stock behaviour within a second. The module also
makes the server PANIC if ext4 discards pages of its data, so that crash
recovery restores them.

The daemon never writes to a data file or syncs one. It runs in the foreground,
normally as _ckptd.service_, and logs to stderr unless systemd started it.

It needs Linux 5.10 or later, and data on ext4 or XFS. The module needs
PostgreSQL 14 to 19. The eBPF probes need CAP_BPF, CAP_PERFMON and a kernel with
BTF. Without those, *ckptd* runs without its probes and says so. To find and
open the clusters' files, it needs CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH.

# OPTIONS

*--config* _FILE_
	Read _FILE_ and its drop-in files instead of the default configuration.

*--check-config*
	Check the settings and the directories that they name, list the files that
	were read, and exit.

*--dump-config*
	Print the effective settings as one INI file, and exit.

*--verbose*
	Show what libbpf says while the probes load, such as why the kernel refuses
	them.

*--help*
	Print a summary of the options and the default configuration's path, and
	exit.

*--version*
	Print the version, and exit.

# SIGNALS

*SIGHUP*
	Read the configuration again. If it has a mistake, the old settings stay in
	force. *systemctl reload ckptd* checks it first, and fails on a mistake.

*SIGTERM*, *SIGINT*
	Exit. A running checkpoint goes on unpaced.

# EXIT STATUS

The status is 0 on success, 1 if the configuration is refused or the daemon
cannot run, and 2 on a usage error.

# FILES

_/etc/ckptd/ckptd.ini_, _/etc/ckptd/ckptd.ini.d/_
	The configuration: see *ckptd.ini*(5).

_/run/ckptd/ckptd.sock_
	The socket for *ckptctl*(1) and dashboards. Root and the group *ckptd* may
	use it.

_/run/ckptd/pace.sock_
	The socket for the module.

_/var/lib/ckptd/_
	What has been learned about each disk, the history, the pauses, and any alert
	about lost data. Only one daemon can use it.

# SEE ALSO

*ckptctl*(1), *ckptd.ini*(5), *ckptd-exporter*(8)

The guides are in _share/doc/ckptd/docs_ under the installation's prefix. Begin
with _how-it-works.md_ and _install.md_.
