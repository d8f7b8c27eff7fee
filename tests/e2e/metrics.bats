#!/usr/bin/env bats
# ckptctl metrics, ckptd-exporter and the alert rules.

load ../helpers

setup() {
    lab_open
    export CKPTCTL=$BUILD/sanitized/ckptctl
    EXPORTER=$BUILD/sanitized/ckptd-exporter
    pretend_cluster "$LAB/data"
    daemon_configure "probes = off"
}

promtool() {
    "$BUILD/prometheus/promtool" "$@"
}

# pretend_daemon FILE: answers each request with that JSON. Without probes, much would be null.
pretend_daemon() {
    jq --compact-output . "$1" >"$LAB/reply"
    mkdir "$LAB/run"
    spawn socat socat -t 20 "UNIX-LISTEN:$LAB/run/ckptd.sock,fork,mode=666" \
        "SYSTEM:read -r request; cat $LAB/reply"
    wait_for 20 socat /dev/null "UNIX-CONNECT:$LAB/run/ckptd.sock" 2>/dev/null
}

# Runs it as nobody, who may not be able to read the source tree. Sets PORT.
exporter_start() {
    cp "$EXPORTER" "$LAB/exporter"
    spawn exporter setpriv --reuid=nobody --regid=nogroup --clear-groups "$LAB/exporter" \
        --listen 127.0.0.1:0 --socket "$LAB/run/ckptd.sock"
    wait_for 60 grep -qs '/metrics$' "$LAB/exporter.log"
    PORT=$(grep -oP 'http://127.0.0.1:\K\d+' "$LAB/exporter.log")
}

# The sanitized build leaves with status 0 only if it leaked nothing.
exporter_stop() {
    kill "$(pid_of exporter)"
    wait "$(pid_of exporter)"
    rm "$LAB/exporter.pid"
}

# http METHOD PATH [HEADER]
http() {
    printf '%s %s HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n' "$1" "$2" "${3:-Accept: */*}" |
        socat -t 60 - "TCP:127.0.0.1:$PORT,shut-none" | tr -d '\r'
}

scrape() {
    http GET /metrics | sed '1,/^$/d'
}

is_up() {
    scrape | grep -x 'ckptd_up 1' >/dev/null
}

serves() {
    same_lines "$1" <(scrape)
}

is_down() {
    [[ $(scrape | grep -v '^#') == "ckptd_up 0" ]]
}

# is_down_because TEXT. On a busy machine, one scrape may time out instead.
is_down_because() {
    is_down && grep -q -- "$1" "$LAB/exporter.log"
}

# has_lines FILE: each line of the input is a line of that file.
has_lines() {
    run -1 grep --invert-match --line-regexp --fixed-strings --file="$1" || fail "not in $1: $output"
}

# socket_protocols PID
socket_protocols() {
    python3 -c '
import contextlib, glob, os, sys
for fd in glob.glob(f"/proc/{sys.argv[1]}/fd/*"):
    with contextlib.suppress(OSError):
        print(os.getxattr(fd, "system.sockprotoname").rstrip(b"\0").decode().split("-")[0])
' "$1" | sort -u | xargs
}

@test "metrics are in base units, keep their digits, and pass promtool" {
    pretend_daemon "$BATS_TEST_DIRNAME/metrics_status.json"
    ctl metrics >"$LAB/text"
    promtool check metrics <"$LAB/text"
    has_lines "$LAB/text" <<'END'
ckptd_up 1
ckptd_build_info{version="9.9.9"} 1
ckptd_probes_loaded 1
ckptd_probe_signal_state{signal="wal_flushes",state="proven"} 0
ckptd_probe_signal_state{signal="wal_flushes",state="untested"} 1
ckptd_alerts{severity="warning"} 2
ckptd_alerts{severity="critical"} 0
ckptd_clusters 3
ckptd_cluster_device_info{cluster="main",device="sda"} 1
ckptd_paused{cluster="main"} 0
ckptd_pace_limited_by{cluster="main",reason="a_later_reason"} 1
ckptd_drained_bytes_total{cluster="main"} 5000000000001
ckptd_commit_latency_p99_seconds{cluster="main"} 0.0023
ckptd_stall_slow_seconds_total{cluster="main",verdict="flusher"} 3.5
ckptd_stall_waited_seconds_total{cluster="main",verdict="flusher"} 4
ckptd_session_wait_seconds_total{cluster="main",kind="lock"} 9
ckptd_session_stuck_seconds_total{cluster="main",kind="lock"} 2.5
ckptd_standby{cluster="main"} 1
ckptd_replay_bytes{cluster="main"} 16384
ckptd_wal_flush_duration_seconds_bucket{cluster="main",le="6.4e-05"} 5
ckptd_wal_flush_duration_seconds_bucket{cluster="main",le="67.108864"} 8
ckptd_wal_flush_duration_seconds_bucket{cluster="main",le="+Inf"} 9
ckptd_wal_flush_duration_seconds_sum{cluster="main"} 70
ckptd_wal_flush_duration_seconds_count{cluster="main"} 9
ckptd_checkpoints_total{cluster="main",cause="unknown"} 1
ckptd_checkpoint_delay_seconds_total{cluster="main"} 123456.789012
ckptd_checkpoint_progress_ratio{cluster="main"} 0.25
ckptd_last_checkpoint_end_timestamp_seconds{cluster="main"} 1900000000.25
ckptd_device_overloaded{device="sda"} 1
ckptd_module_attached{cluster="a\"} 1\\x0a\\n\\x1b[2J"} 1
END
    [[ $(grep -c '^ckptd_checkpoint_deadline' "$LAB/text") == 1 ]]
    run -1 grep -E '^ckptd_checkpoint_(progress|elapsed).*"idle"' "$LAB/text"

    same_lines <(grep -v '^#' "$LAB/text") <(ctl metrics --json | jq --raw-output '.metrics[].samples[] |
        (.labels | to_entries | map("\(.key)=\(.value | tojson)") | join(",")) as $labels |
        "\(.name)\(if $labels == "" then "" else "{\($labels)}" end) \(.value)"')

    exporter_start
    wait_for 60 serves "$LAB/text"
    exporter_stop
}

@test "the docs list each metric with its type and labels, and each alert, and no others" {
    pretend_daemon "$BATS_TEST_DIRNAME/metrics_status.json"
    ctl metrics --json >"$LAB/json"
    same_lines <(grep -oP '"\Kckptd_\w+' "$LAB_TREE/tools/metrics/table.c") \
        <(jq --raw-output '.metrics[].name' "$LAB/json")
    same_lines <(jq --raw-output '.metrics[] | [.name, .type] + (.samples[0].labels | keys_unsorted |
            .[0:1] - ["cluster", "device"] + .[1:] - ["le"]) | join(" ")' "$LAB/json") \
        <(grep '^| `ckptd_' "$LAB_TREE/docs/metrics.md" | cut -d '|' -f 2-4 | tr -d '`|,' |
            awk '{ $1 = $1; print }')
    same_lines <(grep -oP 'alert: \K\w+' "$LAB_TREE/tools/dashboards/alerts.yml") \
        <(grep -oP '^\| `\KCkptd\w+' "$LAB_TREE/docs/metrics.md")
}

@test "metrics leave out what a daemon without probes cannot know, and keep odd names text" {
    need_block_device
    name=$'a\\b{c=d},\te\xff'
    sed -i '/^\[cluster/,$d' "$LAB/ckptd.ini"
    printf '%s\n' "[cluster $name]" "data_directory = $PGDATA" >>"$LAB/ckptd.ini"
    daemon_start
    ctl metrics --cluster "$name" >"$LAB/text"
    promtool check metrics <"$LAB/text"
    has_lines "$LAB/text" <<'END'
ckptd_probes_loaded 0
ckptd_module_attached{cluster="a\\b{c=d},\\x09e\\xff"} 0
END
    grep -q '^ckptd_device_written_bytes_total{' "$LAB/text"
    run -1 grep -E 'p99|stall|_bucket|_phase|progress|forecast|demand|use_ratio|last_' "$LAB/text"

    refused 'no cluster "other"' ctl metrics --cluster other
    [[ -z $output ]]
    daemon_stop
    refused "ckptd is not running" ctl metrics
    [[ ${lines[-1]} == "ckptd_up 0" ]]
}

@test "an unprivileged exporter says whether the daemon is away, closed to it, up or hung" {
    exporter_start
    is_down
    is_down
    [[ $(grep -c "ckptd is not running" "$LAB/exporter.log") == 1 ]]

    daemon_start
    wait_for 60 is_down_because "join the group ckptd"
    chown nobody "$LAB/run/ckptd.sock"
    wait_for 60 is_up
    [[ $(socket_protocols "$(pid_of exporter)") == *TCP* ]]
    [[ $(socket_protocols "$(pid_of ckptd)") == UNIX ]]

    kill -s STOP "$(pid_of ckptd)"
    wait_for 60 is_down_because "did not answer within 3 s"
    kill -s CONT "$(pid_of ckptd)"
    wait_for 60 is_up
    daemon_stop
    is_down
    exporter_stop
}

@test "the exporter serves only its metrics, and idle clients cannot keep its connections" {
    echo '{"some": "other program"}' >"$LAB/other.json"
    pretend_daemon "$LAB/other.json"
    exporter_start
    wait_for 60 is_down_because "the answer is not ckptd's"
    contains "$(http HEAD /metrics)" "Content-Type: text/plain; version=0.0.4"
    contains "$(http GET /)" "404 Not Found"
    contains "$(http POST /metrics)" "405 Method Not Allowed"
    [[ $(http GET /metrics "X-Long: $(printf %020000d 0)" 2>&1) != *ckptd_up* ]]

    # A request is turned away, unless the machine was so slow that the idle ones had timed out.
    python3 -c '
import contextlib, socket, sys, time
start, answer = time.monotonic(), b""
*idle, last = [socket.create_connection(("127.0.0.1", int(sys.argv[1])), 60) for _ in range(24)]
with contextlib.suppress(ConnectionError):
    last.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
    answer = last.recv(100)
assert not answer or time.monotonic() - start > 4, answer
assert all(each.recv(1) == b"" for each in idle)
' "$PORT"
    wait_for 60 is_down
    exporter_stop
}

@test "the exporter refuses bad options with their cause" {
    for address in 9000 localhost:9000 127.0.0.1 127.0.0.1: 127.0.0.1:65536 127.0.0.1:-1 ::1:9000; do
        run -2 "$EXPORTER" --listen "$address"
        contains "$output" "a numeric address and a port"
    done
    run -2 "$EXPORTER" --listen
    contains "$output" "--listen needs a value"
    run -2 "$EXPORTER" --port=1
    contains "$output" "unknown option --port=1"
    run -2 "$EXPORTER" --socket ""
    contains "$output" "1 to 107 bytes"
    contains "$("$EXPORTER" --help)" "instead of 127.0.0.1:"
    [[ $("$EXPORTER" --version) == "ckptd-exporter $(ctl --version | cut -d ' ' -f 2)" ]]

    exporter_start
    refused "cannot listen on 127.0.0.1:$PORT: Address already in use" \
        "$EXPORTER" --listen "127.0.0.1:$PORT" --socket "$LAB/run/ckptd.sock"
}

@test "each alert rule is valid, and fires when it should and not otherwise" {
    cd "$LAB_TREE/tools/dashboards"
    promtool check rules --lint-fatal alerts.yml
    promtool test rules alerts_test.yml
    same_lines <(grep -oP 'alert: \K\w+' alerts.yml) <(grep -oP 'alertname: \K\w+' alerts_test.yml)
}
