ckptctl(1)

# NAME

ckptctl - show what ckptd sees, and what it is doing about it

# SYNOPSIS

*ckptctl* _COMMAND_ [_OPTION_...]

# DESCRIPTION

*ckptctl* talks to *ckptd*(8) over its socket. Members of the group *ckptd* may
look; a change takes root. *ckptctl* _COMMAND_ *--help* lists the options that a
command takes, with an example.

# COMMANDS

*status*
	For each cluster: what limits its pace, its commit latency, its checkpoint
	and its backlog. For each device: its capacity, how sure that is, and its use.

*watch*
	The same every second, with the trend. Into a pipe, a line a second.

*files*
	The files with the most dirty data, and the slowest fsyncs of the last hour.

*history*
	A row for each checkpoint. Most of its figures need the module.

*stalls*
	Each period of slow commits, with a verdict and its evidence.

*doctor*
	Checks the kernel, the privileges, the filesystems, the module and the
	settings, and gives the fix for each finding. It runs *postgres -C* as each
	cluster's user.

*report*
	Prints one self-contained HTML page for a period.

*pause*, *resume*
	Stop acting at once, and start again. Measuring goes on, and a pause survives
	a restart.

*reload*
	Has the daemon read *ckptd.ini*(5) again.

*clear*
	Ends the alerts about lost data, and lets ckptd drain those filesystems again.
	Nothing else ends one.

*check*
	A Nagios-style check, with performance data.

*metrics*
	Prints Prometheus metrics. *ckptd-exporter*(8) serves the same.

*trace*
	Records all that the controller sees.

*replay* _FILE_
	Runs the controller and the verdicts on a trace; *-* is the standard input.

# OPTIONS

*--cluster* _NAME_
	Only that cluster.

*--since* _WHEN_, *--until* _WHEN_
	A local time such as "2030-01-31 14:00", or a duration, for so long ago.

*--limit* _N_
	At most so many records, the latest, or so many files.

*--count* _N_
	Stop watching after so many samples.

*--for* _DURATION_
	Pause or trace for so long: a number of *ms*, *s*, *min*, *h* or *d*.

*--csv*
	Print the history as CSV.

*-w*, *--warning* _DURATION_, *-c*, *--critical* _DURATION_
	The check's thresholds for the commit p99: 250ms and 2s.

*--backlog-warning* _SIZE_, *--backlog-critical* _SIZE_
	Its thresholds for dirty data, in *kB*, *MB* or *GB*. There are none by default.

*--need-module*
	Have the check warn if the module is not attached.

*--json*
	Print JSON, for programs.

*--socket* _PATH_
	Instead of _/run/ckptd/ckptd.sock_.

*-h*, *--help*, *--version*
	Print that, and exit.

# EXIT STATUS

0 on success, 1 on a failure, and 2 on a usage error. *doctor* exits with 1 if it
finds a problem. *check* exits with 0 (OK), 1 (warning), 2 (critical) or 3
(unknown, or a usage error).

# ENVIRONMENT

*NO_COLOR*
	If it is not empty, no colour is used. None is in a pipe.

*TZ*
	The zone of the times that are read and printed.

# EXAMPLES

Was it the checkpoint, last night?

	ckptctl stalls --since 12h

Keep ckptd out of a maintenance window:

	sudo ckptctl pause --cluster main --for 2h

# SEE ALSO

*ckptd*(8), *ckptd.ini*(5), *ckptd-exporter*(8), and _docs/ckptctl.md_ and
_docs/socket.md_ in ckptd's documentation.
