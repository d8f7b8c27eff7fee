#!/usr/bin/env bats
# Two real stalls, and all that ckptd has to say about them.

load ../helpers
load ../full-guest/causes

setup() {
    lab_open
}

ask() {
    printf '{"method":"%s"}\n' "$@" | socat -t 60 - "UNIX-CONNECT:$LAB/run/ckptd.sock"
}

# The words for the trial's stalls.
stalls_say() {
    contains "$(ctl stalls --since "$((($(date +%s%6N) - BEGAN) / 1000))ms" | tr -s ' ')" "Verdict $1"
}

# shellcheck disable=SC2016 # the backquotes are Markdown's
documented_fields() {
    awk -F '|' '/^\| Field / { on = 1; next } !/^\|/ { on = 0 } on { print $2 }' docs/socket.md |
        grep -oP '`\K\w+(?=`)' | sort -u
}

@test "a guilty checkpoint and an innocent one are told apart, and the docs have just the fields that are sent" {
    serve_commits module
    observe
    wait_for 60 status_is '.clusters[0].module == "attached"'
    spawn trace "$BUILD/ckptctl" --socket "$LAB/run/ckptd.sock" trace
    spawn events bash -c "echo '{\"method\":\"subscribe\"}' | socat -,ignoreeof UNIX-CONNECT:$LAB/run/ckptd.sock"

    leave_pages_dirty
    table=$(sql "SELECT pg_relation_filepath('wide')")
    wait_for 20 status_is ".clusters[0].dirtiest_files[0].path == \"$PGDATA/$table\""
    wait_for 20 status_is '.clusters[0] | .dirty_bytes > 2e6 and .sync_forecast_usec != 0'
    ask files >"$LAB/replies"
    cause_checkpoint "$VOLUME"
    trial_end
    run -2 ctl check --critical 200ms
    contains "$output" "lab: WAL flush p99"
    run -0 ctl check --warning 60s --critical 120s
    verdict_is checkpoint
    json_is 'max_by(.slow_usec).shares.checkpoint > 0.5' "$LAB/stalls"
    stalls_say "the checkpoint's writes and fsyncs"
    ctl files --json | json_is --argjson logged "$(status '.clusters[0].last_checkpoint.longest_fsync_usec')" \
        ".clusters[0].slowest_files[0] | .path == \"$PGDATA/$table\" and .fsync_usec > \$logged / 2 and .fsync_usec <= \$logged"
    ctl history --json | json_is '.checkpoints[-1].commit_p99_usec > 200000'
    status_is '.clusters[0].dirty_bytes_basis == "exact"'
    status_is '.clusters[0].wal_flushes | .histogram[-1] - .count | fabs <= 2'

    cause_writer_beside_checkpoint "$VOLUME"
    trial_end
    verdict_is other_process fio
    json_is 'max_by(.slow_usec).shares.other > 0.5' "$LAB/stalls"
    stalls_say "another process's I/O (fio)"
    ctl stalls | sed 's/^/# /' >&3

    reap trace
    long=".stalls[] | select(.slow_usec > $BRIEF_USEC) | [.start_usec, .verdict, .process]"
    same_lines <(ctl replay --json "$LAB/trace.log" | jq "$long") <(ctl stalls --json | jq "$long")

    ask pause reload nonsense >>"$LAB/replies"
    echo nonsense >>"$LAB/ckptd.ini"
    ask reload status files history stalls timeline >>"$LAB/replies"
    daemon_stop
    wait_for 20 has_exited "$(pid_of events)"
    [[ $(jq --raw-output .event "$LAB/events.log" | sort -u | xargs) == "checkpoint pauses phase reload sample stall" ]]

    # The keys of a stall's waits are kinds, and which of them count varies.
    same_lines <(documented_fields) <(jq --raw-output '(.. | objects | .waits | objects) |= [.[]] |
        .. | objects | keys[]' "$LAB"/{replies,events.log} | sort -u)
}
