#!/usr/bin/env bats
# ckptctl report, on the made-up histories of report_history.py.

load ../helpers

setup() {
    lab_open
    export CKPTCTL=$BUILD/sanitized/ckptctl TZ=IST-5:30
    pretend_cluster "$LAB/data"
    daemon_configure "probes = off" "policy = observe"
}

given() {
    install -d -m 700 "$LAB/state" "$LAB/state/history"
    python3 -B "$BATS_TEST_DIRNAME/report_history.py" "$1" "$LAB/state/history"
    daemon_start
}

report() {
    ctl report --since 2023-11-14T00:00Z --until 2023-12-31T00:00Z "$@"
}

# figures_are FILTER: of the first cluster.
figures_are() {
    report --json | json_is ".clusters[0] | $1"
}

# read_page COMMAND...: sets $text, if the page is well-formed and can neither load nor run anything.
read_page() {
    "$@" >"$LAB/page.html"
    text=$(python3 -c '
import re, sys, xml.etree.ElementTree as tree
page = tree.parse(sys.argv[1]).getroot()
for element in page.iter():
    assert element.tag not in ("script", "link", "img", "image", "iframe", "object"), element
    for name, value in element.items():
        assert not re.search("href|src|^on", name) and not re.search(r"url\(|nan|inf", value), name
assert not re.search(r"url\(|@import", page.findtext("head/style"))
sys.stdout.buffer.write(" ".join(" ".join(page.find("body").itertext()).split()).encode())
' "$LAB/page.html")
}

# path CLASS: the first shape of that class, which is in the chart of latency.
path() {
    grep -m 1 -oP "<path class='$1' d='\K[^']*" "$LAB/page.html"
}

@test "report: the figures before and after a change are those worked out by hand" {
    given change
    figures_are '.stretches == [{
        policy: "observe", attached: true, start_usec: 1700000000e6, end_usec: 1700000040e6,
        observed_usec: 40e6, timed_usec: 40e6, flushes_per_second: 100, slow_share: 0.2,
        stalls: 2, stalls_per_hour: 180, typical_p99_usec: 7e3, worst_p99_usec: 900e3,
        longest_usec: 1800e3, mean_dirty_bytes: 26214400, peak_dirty_bytes: 41943040,
        drained_bytes: 0, checkpoints: 2, timed_checkpoints: 2, mean_write_usec: 11e6,
        mean_sync_usec: 4e6, mean_total_usec: 15e6, mean_delay_usec: 0, delay_usec: 0,
        overloaded_usec: 0, demand_iops: null, capacity_iops: null
    }, {
        policy: "adaptive", attached: true, start_usec: 1700000100e6, end_usec: 1700000200e6,
        observed_usec: 100e6, timed_usec: 100e6, flushes_per_second: 110, slow_share: 0,
        stalls: 0, stalls_per_hour: 0, typical_p99_usec: 2e3, worst_p99_usec: 2e3,
        longest_usec: 4e3, mean_dirty_bytes: 1048576, peak_dirty_bytes: 1048576,
        drained_bytes: 31457280, checkpoints: 3, timed_checkpoints: 2, mean_write_usec: 25e6,
        mean_sync_usec: 1e6, mean_total_usec: 26e6, mean_delay_usec: 7e6, delay_usec: 14e6,
        overloaded_usec: 0, demand_iops: null, capacity_iops: null
    }] and .total.checkpoints == 6'
}

@test "report: the page answers both questions, in local time, and leaves idle time as a gap" {
    given change
    read_page report
    contains "$text" "From 2023-11-14 05:30:00 IST (UTC+0530)"
    contains "$text" "Yes. The waiting came to 8.0 s in 2 stalls. The checkpoint caused 1, with 75.0%"
    contains "$text" "Of all the stalls, 2 came while ckptd was observing"
    contains "$text" "The load looks alike: 100 flushes a second, then 110."
    contains "$text" "It had 30 MB of the backlog written out early. It added 14 s in all"
    contains "$text" "at 2023-11-15 03:45:00, was from observe with the module to adaptive"
    contains "$text" "Time in slow WAL flushes 20.0% 0% Stalls an hour 180 0"
    contains "$text" "the checkpoint's writes and fsyncs Pacing is made for this. Set policy = adaptive"
    contains "$text" "sda served 400 requests"
    [[ $text != *overloaded* ]]
    # Of 880 columns for 200 s, none is drawn from 40 s to 100 s.
    [[ $(path line) =~ ^M0\ [^M]*H177V[0-9]+M440\ [^M]*$ ]]
    [[ $(path stall) == M105*H133*M180*H190* ]]
    grep -q "class='change' x1='50.0%'" "$LAB/page.html"
}

@test "report: a module that stays makes a new stretch, and so does the briefest pause" {
    given module
    figures_are '.stretches | map([.policy, .attached, .observed_usec]) ==
        [["adaptive", false, 60e6], ["adaptive", true, 60e6], ["paused", true, 10e6]]'
    read_page report
    contains "$text" "No stall was seen."
    contains "$text" "While the module was not attached, waits for locks"
}

@test "report: what was not measured is unknown, and never zero" {
    given blind
    figures_are '.total | [.flushes_per_second, .slow_share, .stalls, .stalls_per_hour,
        .typical_p99_usec, .peak_dirty_bytes, .mean_total_usec, .delay_usec] | all(. == null)'
    read_page report
    contains "$text" "The probes are off now: $(status .probes.reason)"
    contains "$text" "my commits? Unknown."
    contains "$text" "Time in slow WAL flushes unknown Stalls an hour unknown"
    contains "$text" "adaptive$(printf ' unknown%.0s' {1..9})"
    run -1 grep '<svg' "$LAB/page.html"
}

@test "report: an overloaded device is called that, with demand beside capacity" {
    given overloaded
    read_page report
    contains "$text" "my commits? Cannot tell yet."
    contains "$text" "overloaded for 20 s. In requests a second, the mean demand was then 900, and the capacity 400."
    contains "$text" "20 s demand 900 capacity 400"
    [[ $(path overload) == M293*H880* ]]
}

@test "report: names stay text, and a cluster that has gone is still reported" {
    given names
    read_page report
    contains "$text" "Cluster </h2><script>alert('%s&amp;\"\\x07')</script>é ckptd no longer watches"
    contains "$text" "another process's I/O (<img src=x>)"
    read_page report --cluster lab
    [[ $text != *script* ]]
    gone=$(report --json | jq --raw-output '.clusters[] | select(.watched | not).name')
    read_page ctl report --cluster "$gone"
    contains "$text" "no longer watches this cluster. Nothing was recorded"
}

@test "report: the period is 24 hours unless given, and an empty one says so" {
    given change
    read_page ctl report
    contains "$text" "Cluster lab Nothing was recorded in this period"
    ctl report --json --until 2023-11-15T22:13:45Z |
        json_is '.until_usec - .since_usec == 86400e6 and (.clusters[0].points | length) == 12'
}

@test "report: a terminal, a misspelt cluster and a future period are refused" {
    daemon_start
    run -1 script --quiet --return --command "$CKPTCTL --socket $LAB/run/ckptd.sock report" /dev/null
    contains "$output" "ckptctl report > report.html"
    refused 'no cluster "lba"' ctl report --cluster lba
    refused "in the future" ctl report --since 2200-01-01
}

# bats test_tags=slow
@test "report: weeks of history make a small page that keeps the worst moment" {
    given weeks
    read_page report
    (($(stat --format=%s "$LAB/page.html") < 150000))
    contains "$text" "the latest 13 of 21 stretches"
    contains "$text" "the 20 of 1000 with the most waiting"
    contains "$text" "for 77 s: the checkpoint"
    contains "$text" "the latest 40 of 10000"
    # One point in 80,000 has 50 s, on a scale of 200 pixels from 1 ms up to 100 s.
    contains "$(path line)" "H366V34H367"
}

# in_megabytes LIMIT COMMAND...: of address space, which the sanitizers need terabytes of.
in_megabytes() (
    ulimit -v $(($1 * 1024))
    CKPTCTL=$BUILD/ckptctl "${@:2}"
)

daemon_read_bytes() {
    awk '/^rchar:/ { print $2 }' "/proc/$(pid_of ckptd)/io"
}

# bats test_tags=slow
@test "report: a full history is read about once, even for two readers at a time" {
    given full
    stored=$(cat "$LAB"/state/history/* | wc -c)
    before=$(daemon_read_bytes)
    CKPTCTL=$BUILD/ckptctl report >"$LAB/first.html" &
    CKPTCTL=$BUILD/ckptctl report >"$LAB/second.html"
    wait $!
    holds "$(daemon_read_bytes) - $before < 2 * 1.5 * $stored"
    cmp "$LAB/first.html" "$LAB/second.html"
}

# bats test_tags=slow
@test "report: a full history fits in 48 MB, as a page and as JSON with every record" {
    given full
    read_page in_megabytes 48 report
    contains "$text" "the latest 40 of $(cat "$LAB"/state/history/checkpoints* | grep -c '"lab"')"
    in_megabytes 48 report --json >"$LAB/report.json"
    python3 -c '
import json, sys
for cluster in json.load(open(sys.argv[1]))["clusters"]:
    for kind in "points", "checkpoints", "stalls":
        lines = [line for age in (".old", "") for line in open(f"{sys.argv[2]}/{kind}{age}.jsonl")]
        own = [json.loads(line) for line in lines if json.dumps(cluster["name"]) in line]
        assert own and cluster[kind] == own, kind
' "$LAB/report.json" "$LAB/state/history"
}

# bats test_tags=slow
@test "report: running out of memory is called that, and leaves no page" {
    given full
    for megabytes in 8 12 16; do
        refused "out of memory" in_megabytes "$megabytes" report
        [[ -z $output ]]
    done
    refused "out of memory" in_megabytes 16 ctl history --json
    run -3 in_megabytes 16 ctl check --since 2023-11-14T00:00Z
    contains "$output" "out of memory"
}
