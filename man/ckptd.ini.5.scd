ckptd.ini(5)

# NAME

ckptd.ini - configuration of the PostgreSQL checkpoint pacer

# SYNOPSIS

_/etc/ckptd/ckptd.ini_++
_/etc/ckptd/ckptd.ini.d/\*.ini_

# DESCRIPTION

The file has a *[daemon]* section, and up to 128 *[cluster* _NAME_*]* sections.
An empty file is valid. If there is no cluster section, *ckptd*(8) watches every
running cluster. If there is one or more, it watches only those clusters,
whether they are running or not.

Keys and keywords may be in any letter case. A comment starts with # or ;, at
the start of a line or after a space. Put a value in quotes if it
contains such a thing, and double any quote inside the quotes. A line may have
8190 bytes, a path 4095, and a cluster's name 63.

A _SIZE_ or a _TIME_ is a number, which may have a decimal point, and a unit:
50ms, 0.5 s, 64MB. The units of size are B, kB, MB and GB, and a kB is 1024
bytes. The units of time are ms, s, min (or m), h and d.

To apply a change, run *systemctl reload ckptd*. If there is a mistake, the
message names the file and the line, and the old settings stay in force.

# DROP-IN FILES

After _FILE_, up to 256 files in _FILE.d_ are read, in the byte order of their
names. A name must end in _.ini_ and must not begin with a dot, so editors'
backups are left out. Each must be a regular file or a link to one.

Each file begins with a section heading. Sections of the same name are merged,
and a key in a later file replaces the earlier value. Within one file, a cluster
may be named only once, and a key may be given only once in a section.

# KEYS FOR THE DAEMON OR A CLUSTER

A cluster inherits these from *[daemon]*, unless it sets them itself.

*policy* = _POLICY_ (default: adaptive)
	*adaptive* paces writeback, and *observe* only measures. For comparison,
	there are also *fsync-ratio*, *write-ramp*, *fsync-spread*, *fsync-pause*
	and *early-writeback*. All but *observe* can be combined, with commas
	between them.

*pace_fast_checkpoints* = auto|yes|no (default: auto)
	Which immediate checkpoints the module may delay, by at most 30 s. With
	*auto* it is those that a backup asked for, while commits would suffer.
	With *yes* it is also those of statements such as CHECKPOINT and DROP
	DATABASE. With *no* it is none.

# KEYS FOR A CLUSTER

*data_directory* = _PATH_
	This is required, and must be an absolute path. While the directory is
	missing, ckptd raises an alert and goes on watching the other clusters.

# KEYS FOR THE DAEMON

*commit_latency_target* = _TIME_ (default: 50ms)
	The wait for the disk that commits should stay well below, from 1ms to 60s.
	ckptd slows down long before commits reach it. With the default and the
	probes, it pauses its own writes once commits have waited 6 ms, or 24 ms
	while it is still learning the disk. A lower value makes it gentler and, on
	a disk with no write cache, slower.

*max_rate* = _SIZE_|none (default: none)
	Limits paced writeback on each device to so many bytes a second, from 8kB to
	1024GB. 0 means the same as *none*. If the ceiling is below the rate at
	which the load dirties pages, the stalls come back. While a ceiling is set,
	PostgreSQL keeps making its own flush hints.

*probes* = auto|on|off (default: auto)
	*auto* uses the eBPF probes if they load and pass their self-test, and
	otherwise runs without them. *on* makes the daemon fail in that case. *off*
	never loads them. A change needs a restart.

*runtime_dir* = _PATH_ (default: /run/ckptd)
	This directory holds the two sockets, and its path may have at most 96
	bytes. A change needs a restart, and a matching change to the systemd unit.

*state_dir* = _PATH_ (default: /var/lib/ckptd)
	This directory holds what ckptd has learned and recorded. The probes'
	self-test writes there, so it should be on ext4 or XFS. A change needs a
	restart, and a matching change to the systemd unit.

*fsync_ratio* = _NUMBER_ (default: 1)
	For the policy *fsync-ratio*: the sleep after a slow fsync, as a multiple of
	its duration, from 0 to 2.

*fsync_ratio_threshold* = _TIME_ (default: 1s)
	For the policy *fsync-ratio*: the duration above which an fsync is slow,
	from 1ms to 60s.

*fsync_pause* = _TIME_ (default: 3s)
	For the policy *fsync-pause*: the pause after each fsync, from 1ms to 60s.

# EXAMPLE

Pace one cluster, and only measure another:

```
[cluster main]
data_directory = /var/lib/postgresql/15/main

[cluster reports]
data_directory = "/srv/pg data"
policy = observe
```

# SEE ALSO

*ckptd*(8), *ckptctl*(1)
