ckptctl(1)

# NAME

ckptctl - show what ckptd sees, and what it is doing about it

# SYNOPSIS

*ckptctl* _COMMAND_ [_OPTION_...]

# DESCRIPTION

*ckptctl* talks to *ckptd*(8) over its socket. Members of the group *ckptd* may
look, and only root may change anything. *ckptctl* _COMMAND_ *--help* lists the options that a
command takes, with an example.

# COMMANDS

*status*
	Shows each cluster's checkpoint, commit latency and backlog of dirty data, and
	what limits its pace. Shows each device's capacity, how certain that figure
	is, and how much of it is in use.

*watch*
	Shows the status every second, with its trend. Into a pipe, it writes one line
	a second.

*files*
	Lists the files with the most dirty data, and those with the slowest fsyncs of
	the last hour.

*history*
	Prints a row for each checkpoint. Most of the figures need the module.

*stalls*
	Lists each period in which sessions were held up, with its cause and a remedy.

*doctor*
	Checks the kernel, the privileges, the filesystems, the module and the
	settings, and gives the fix for each finding. It runs *postgres -C* and *psql* as each
	cluster's user.

*report*
	Prints one self-contained HTML page for a period.

*pause*, *resume*
	*pause* stops the pacing at once, and *resume* starts it again. ckptd goes on
	measuring during a pause, and the pause survives a restart.

*reload*
	Makes the daemon read *ckptd.ini*(5) again.

*clear*
	Ends the alerts about lost data, and lets ckptd drain those filesystems again.
	Nothing else ends such an alert.

*check*
	Runs a Nagios-style check, with performance data.

*metrics*
	Prints Prometheus metrics. *ckptd-exporter*(8) serves the same.

*trace*
	Records the measurements and reports on which ckptd bases its decisions.

*replay* _FILE_
	Makes those decisions again from a trace, and shows the pace, the leases and
	the stalls. If _FILE_ is *-*, it reads the standard input.

# OPTIONS

*--cluster* _NAME_
	Apply the command to that cluster only.

*--since* _WHEN_, *--until* _WHEN_
	Select a period. _WHEN_ is a local time such as "2030-01-31 14:00", or a
	duration such as 2h, which means that long ago.

*--limit* _N_
	Show only the latest _N_ records, or at most _N_ files.

*--verdict* _WORD_
	Show only the stalls that have that cause, such as *lock*.

*--count* _N_
	Stop watching after _N_ samples.

*--for* _DURATION_
	Pause or trace for that long. A duration is a number with one of the units
	*ms*, *s*, *min* (or *m*), *h* and *d*, such as 90s or 1.5h.

*--csv*
	Print the history or the stalls as CSV.

*-w*, *--warning* _DURATION_, *-c*, *--critical* _DURATION_
	Set the check's thresholds for the 99th percentile of WAL flushes. The
	defaults are 250ms and 2s.

*--backlog-warning* _SIZE_, *--backlog-critical* _SIZE_
	Set the check's thresholds for dirty data, in *B*, *kB*, *MB* or *GB*. There
	are none by default.

*--need-module*
	Make the check warn if the module is not attached.

*--json*
	Print JSON, for programs.

*--socket* _PATH_
	Use this socket instead of _/run/ckptd/ckptd.sock_.

*-h*, *--help*, *--version*
	Print the help or the version, and exit.

# EXIT STATUS

The status is 0 on success, 1 on a failure, and 2 on a usage error. *doctor*
exits with 1 if it finds a problem. *check* exits with 0 (OK), 1 (warning), 2 (critical) or 3
(unknown, or a usage error).

# ENVIRONMENT

*NO_COLOR*
	If it is not empty, no colour is used. Output to a pipe never has colour.

*TZ*
	The zone of the times that are read and printed.

# EXAMPLES

Find out whether a checkpoint caused last night's slow commits:

	ckptctl stalls --since 12h

Keep ckptd out of a maintenance window:

	sudo ckptctl pause --cluster main --for 2h

# SEE ALSO

*ckptd*(8), *ckptd.ini*(5), *ckptd-exporter*(8), and _docs/ckptctl.md_ and
_docs/socket.md_ in ckptd's documentation.
