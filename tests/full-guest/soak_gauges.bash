# shellcheck shell=bash
# What the soak measures. Each gauge prints lines of a name and a number.

# gauge_process PID: the least of five readings, since a periodic job holds a file for a moment.
# PostgreSQL keeps the last WAL segment that a process wrote to open, so those are not counted.
gauge_process() {
    for _ in {1..5}; do
        awk '/^RssAnon:/ { print "memory_kb", $2 } /^Threads:/ { print "threads", $2 }' \
            "/proc/$1/status"
        echo "descriptors $(find "/proc/$1/fd" -type l ! -lname '*/pg_wal/0*' 2>/dev/null | wc -l)"
        sleep 0.3
    done | sort -k 1,1 -k 2,2n | awk '!seen[$1]++'
}

gauge_checkpointer() {
    gauge_process "$(checkpointer)"
}

gauge_maps() {
    local id
    grep -shoP '^map_id:\s*\K[0-9]+' "/proc/$(pid_of ckptd)"/fdinfo/* | sort -nu | while read -r id; do
        { bpftool --json map show id "$id" && bpftool --json map dump id "$id"; } |
            jq --slurp --raw-output '"map_\(.[0].name) \(.[1] | arrays | length)"'
    done
}

# The daemon forgets a file 60 to 90 s after it was last dirtied.
maps_are_at_rest() {
    sleep 3
    gauge_maps >"$LAB/maps.log"
    grep -qx 'map_files 0' "$LAB/maps.log" &&
        ! grep -qE '^map_(.*_chunks|in_flight|flushes|senders|fsyncs) [1-9]' "$LAB/maps.log"
}

gauge_daemon() {
    wait_for 180 maps_are_at_rest || { bpftool map dump name files | head -n 60 >&2 && return 1; }
    cat "$LAB/maps.log"
    gauge_process "$(pid_of ckptd)"
}

# growth NAME SLACK_KB: shows NAME.before beside NAME.after, and prints what has grown or is missing.
growth() {
    local gauge before after slack
    grep -q '^memory_kb [1-9]' "$LAB/$1.before" || echo "the $1 was not measured"
    while read -r gauge before after; do
        echo "# $1 $gauge: $before, then $after" >&3
        [[ $gauge == memory_kb ]] && slack=$2 || slack=0
        [[ $before$after != *none* ]] && ((after <= before + slack)) ||
            echo "the $1's $gauge went from $before to $after"
    done < <(join -a 1 -a 2 -e none -o auto <(sort "$LAB/$1.before") <(sort "$LAB/$1.after"))
}
