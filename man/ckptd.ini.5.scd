ckptd.ini(5)

# NAME

ckptd.ini - configuration of the PostgreSQL checkpoint pacer

# SYNOPSIS

_/etc/ckptd/ckptd.ini_++
_/etc/ckptd/ckptd.ini.d/\*.ini_

# DESCRIPTION

The file has a *[daemon]* section, and up to 128 *[cluster* _NAME_*]* sections.
With no cluster section, every running cluster is watched. With one or more,
only those are, running or not. An empty file is valid.

Keys and keywords may be in any letter case. A comment starts with # or ;, at
the start of a line or after a space. Quote a value that has such a thing in it,
and double a quote inside quotes. A number with a unit is a whole one, with or
without a space: 50ms, 2 s, 64MB. A line may have 8190 bytes, a path 4095, and
a cluster's name 63.

*systemctl reload ckptd* applies a change. A mistake is reported with its file
and line, and the old settings stay in force.

# DROP-IN FILES

After _FILE_, up to 256 files in _FILE.d_ are read, in the byte order of their
names. A name must end in _.ini_ and not begin with a dot, so editors' backups
are left out. Each must be a regular file or a link to one.

Each file begins with a section's line. Sections of the same name merge, and a
key in a later file replaces the earlier value. Within one file, a cluster may
be named once, and a key given once in a section.

# KEYS FOR EITHER SECTION

A cluster inherits these from *[daemon]*, unless it sets them.

*policy* = _POLICY_ (default: adaptive)
	*adaptive* paces writeback. *observe* only measures. For
	comparison there are also *fsync-ratio*, *write-ramp*, *fsync-spread*,
	*fsync-pause* and *early-writeback*. All but *observe* can be combined, with
	commas between.

*pace_fast_checkpoints* = yes|no (default: no)
	Also pace immediate checkpoints, by at most 30 s: CHECKPOINT, a fast base
	backup and DROP DATABASE, which the checkpointer cannot tell apart.

# KEYS FOR A CLUSTER

*data_directory* = _PATH_
	Required. An absolute path. While it is missing there is an alert, and the
	other clusters are watched.

# KEYS FOR THE DAEMON

*max_rate* = _SIZE_|none (default: none)
	A ceiling on paced writeback for each device, a second, from 8kB to 1024GB;
	0 is none. If it is below what the load dirties, stalls return. With a
	ceiling, PostgreSQL keeps making its own flushes.

*commit_latency_target* = _TIME_ (default: 50ms)
	The wait for the disk that commits should stay well below, from 1ms to 60s.
	Less is gentler, and slower on a disk with no cache.

*fsync_ratio* = _NUMBER_ (default: 1)
	For the policy *fsync-ratio*: from 0 to 2.

*fsync_ratio_threshold* = _TIME_ (default: 1s)
	For the policy *fsync-ratio*: from 1ms to 60s.

*fsync_pause* = _TIME_ (default: 3s)
	For the policy *fsync-pause*: from 1ms to 60s.

*probes* = auto|on|off (default: auto)
	*auto* uses the eBPF probes if they load and pass their self-test, *on*
	fails otherwise, and *off* does without. Needs a restart.

*runtime_dir* = _PATH_ (default: /run/ckptd)
	Holds the two sockets. At most 96 bytes. Needs a restart, and a matching
	change to the unit.

*state_dir* = _PATH_ (default: /var/lib/ckptd)
	Holds what has been learned. The self-test writes there, so it should be on
	ext4 or XFS. Needs a restart, and a matching change to the unit.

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
