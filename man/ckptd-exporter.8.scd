ckptd-exporter(8)

# NAME

ckptd-exporter - serve ckptd's metrics to Prometheus

# SYNOPSIS

*ckptd-exporter* [*--listen* _address_:_port_] [*--socket* _path_]

# DESCRIPTION

For each request of _/metrics_, *ckptd-exporter* asks *ckptd*(8) for its status,
and answers in Prometheus's text format. *ckptctl metrics* prints the same. If
the daemon does not answer, the only sample is *ckptd_up 0*, and the cause is
logged once to standard error.

It needs no privilege but membership of the group *ckptd*. It has neither TLS
nor passwords, and the metrics hold the names and paths of clusters.

# OPTIONS

*--listen* _address_:_port_
	A numeric IPv4 address, or an IPv6 address in brackets. The default is
	127.0.0.1:19187. With port 0 the kernel chooses one, which is logged.

*--socket* _path_
	The daemon's socket. The default is _/run/ckptd/ckptd.sock_.

*--help*
	Print a summary of the options.

*--version*
	Print the version.

# LIMITS

It takes 16 connections at a time, each for one GET or HEAD request with up to
16 kB of headers. It closes a connection that is silent for 5 seconds, and
waits 3 seconds for the daemon's answer.

# EXIT STATUS

The status is 0 after SIGTERM or SIGINT, 1 if the exporter cannot listen, and 2
on a usage error.

# EXAMPLES

_ckptd-exporter.service_ admits only loopback. To be scraped from 192.0.2.1, run
*systemctl edit ckptd-exporter* and add:

```
[Service]
ExecStart=
ExecStart=/usr/local/bin/ckptd-exporter --listen 192.0.2.10:19187
IPAddressAllow=192.0.2.1
```

# SEE ALSO

*ckptd*(8), *ckptctl*(1)

_docs/metrics.md_, in ckptd's documentation, lists the metrics and the alert rules.
