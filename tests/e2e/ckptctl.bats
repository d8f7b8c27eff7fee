#!/usr/bin/env bats
# The command line, pausing and reloading, and the streams on ckptd.sock.

load ../helpers

setup() {
    lab_open
    need_block_device
    export CKPTD=$BUILD/sanitized/ckptd CKPTCTL=$BUILD/sanitized/ckptctl
    pretend_cluster "$LAB/two"
    pretend_cluster "$LAB/data"
    daemon_configure "probes = off"
    printf '%s\n' "[cluster two]" "data_directory = $LAB/two" >>"$LAB/ckptd.ini"
}

commands() {
    ctl --help | sed -n 's/^  \([a-z]\+\) .*/\1/p'
}

fits() {
    ! LC_ALL=C.UTF-8 grep -E '^.{81}'
}

paused_are() {
    status_is ".clusters | map(.paused) == $1"
}

on_terminal() {
    script --quiet --return --command "$CKPTCTL --socket $LAB/run/ckptd.sock $*" /dev/null </dev/null
}

@test "each command has help that fits, with an example, and is in the manual with its options" {
    (($(commands | wc -l) >= 14))
    for command in $(commands); do
        ctl "$command" --help >"$LAB/help"
        fits <"$LAB/help"
        grep -q "^Example: .*ckptctl $command" "$LAB/help"
        grep -q -e --json "$LAB/help"
        grep -q "^|.*\`$command\`" "$LAB_TREE/docs/ckptctl.md"
        for word in "$command" $(grep -oP '^  \K--\S+' "$LAB/help"); do
            grep -qF -- "*$word*" "$LAB_TREE/man/ckptctl.1.scd"
        done
    done
    ctl --help >"$LAB/help"
    fits <"$LAB/help"
    [[ $(ctl --version) == "ckptctl $("$CKPTD" --version | cut -d ' ' -f 2)" ]]
}

@test "a misuse exits with 2, or with 3 for check, and names the mistake" {
    while IFS='|' read -r code cause words; do
        read -r -a arguments <<<"$words"
        run "-$code" ctl "${arguments[@]}"
        contains "$output" "$cause"
    done <<'END'
2|a command is missing|
2|unknown command "stats"|stats
2|unknown option --fast|status --fast
2|status does not take --csv|status --csv
2|named with --cluster|pause main
2|--for must be a number of ms|pause --for 10
2|--for must be|pause --for -1h
2|--for needs a value|pause --for
2|--since must be a time|history --since 2030-02-30
2|must be earlier|history --since 1h --until 2h
2|one of --json and --csv|history --csv --json
2|--limit must be|history --limit 0
2|needs a FILE|replay
3|--warning must be|check -w fast
END
}

@test "each command that shows something does so as JSON, and as text that fits" {
    mv "$LAB/two" "$LAB/two$(printf 'é%.0s' {1..100})"
    sed -i "s|$LAB/two|$(echo "$LAB"/two*)|" "$LAB/ckptd.ini"
    daemon_start
    for words in status "watch --count 1" history stalls doctor pause resume reload clear; do
        read -r -a arguments <<<"$words"
        { ctl "${arguments[@]}" --json || [[ $words == doctor ]]; } | json_is 'type == "object"'
        run ctl "${arguments[@]}"
        [[ $status == 0 || "$words $status" == "doctor 1" ]]
        [[ -n $output && $output != *$'\e'* ]]
        fits <<<"$output"
    done
    refused "probes = off" ctl files
    contains "$(ctl stalls)" "cannot be seen"
    contains "$(ctl status)" "none has been found running there"
    for command in status watch history stalls pause; do
        refused 'no cluster "nope"' ctl "$command" --cluster nope
    done
    ctl status --cluster two --json | json_is '.clusters | map(.name) == ["two"]'
    refused "cannot write the output" bash -c "$CKPTCTL --socket $LAB/run/ckptd.sock status >/dev/full"
    daemon_stop
}

@test "a terminal gets colour unless NO_COLOR is set, and watch draws the trend there" {
    daemon_start
    export TERM=xterm
    [[ $(NO_COLOR='' on_terminal status) == *$'\e[1m'* ]]
    [[ $(NO_COLOR=1 on_terminal status) == *Cluster* && $(NO_COLOR=1 on_terminal status) != *$'\e'* ]]
    LC_ALL=C.UTF-8 on_terminal watch --count 2 | grep -E 'backlog (▁|█){2} up to'
    (($(ctl watch --count 2 --cluster lab | grep -c ' lab$') == 2))
}

@test "a pause is for one cluster or all, survives a kill, and ends by itself" {
    daemon_start
    contains "$(ctl pause --cluster two)" "two is paused"
    paused_are '[false, true]'
    reap ckptd KILL
    daemon_start
    paused_are '[false, true]'
    status_is '.clusters[1] | .policy == "adaptive" and .limited_by == "paused" and .paused_until_usec == null'

    ctl pause --for 1h
    status_is '(.clusters[0].paused_until_usec - .time_usec) / 6e7 | . > 58 and . <= 60'
    ctl reload
    refused "all clusters are paused" ctl resume --cluster lab
    paused_are '[true, true]'
    ctl pause --for 1s
    wait_for 20 paused_are '[false, true]'
    daemon_configure "probes = off"
    ctl reload
    wait_for 20 paused_are '[false]'
    contains "$(ctl status)" "two, which is not watched now"
    contains "$(ctl resume --cluster two)" "Nothing is paused"
    daemon_stop
    daemon_start
    status_is '.pauses == []'
    daemon_stop
}

@test "pauses of format 1 are honoured, and one that cannot be saved is in force and says so" {
    install -D "$LAB_TREE/tests/data/pauses-format-1.json" "$LAB/state/pauses.json"
    mkdir "$LAB/state/pauses.json.new"
    daemon_start
    paused_are '[false, true]'
    run -1 ctl pause --cluster lab
    contains "$output" "not saved yet"
    paused_are '[true, true]'
    status_is '.alerts[0].message | test("cannot save .*pauses.json")'
}

@test "a reader may look but change nothing, and a misspelt parameter changes nothing either" {
    daemon_start
    chmod 666 "$LAB/run/ckptd.sock"
    cp "$BUILD/ckptctl" "$LAB/ckptctl"
    reader=(setpriv --reuid=nobody --regid=nogroup --clear-groups "$LAB/ckptctl" --socket "$LAB/run/ckptd.sock")
    "${reader[@]}" history
    for command in pause resume reload clear; do
        refused "only root and the daemon's own user may $command" "${reader[@]}" "$command"
    done
    printf '{"method":"pause",%s}\n' '"clutser":"two"' '"cluster":null' '"duration_usec":-1' '"duration_usec":"1h"' |
        socat -t 20 - "UNIX-CONNECT:$LAB/run/ckptd.sock" |
        json_is --slurp 'map(has("error")) == [true, true, true, true]'
    paused_are '[false, false]'
    daemon_stop
}

@test "reload applies a good file before it returns, and names a bad one's mistake" {
    daemon_start
    echo "policy = observe" >>"$LAB/ckptd.ini"
    ctl reload
    status_is '.clusters[1].policy == "observe"'
    echo "polcy = adaptive" >>"$LAB/ckptd.ini"
    refused 'ckptd.ini:10: unknown key "polcy"' ctl reload
    run -1 ctl check
    contains "$output" "CKPTD WARNING - the last reload failed"
    daemon_stop
}

@test "the docs' socat lines work, and a subscription streams samples and events" {
    daemon_start
    from_docs() {
        grep "^echo .*$1.* socat" "$LAB_TREE/docs/socket.md" | sed "s|sudo ||; s|/run/ckptd|$LAB/run|"
    }
    bash -c "$(from_docs status)" | json_is '.clusters[0].name == "lab"'
    spawn stream bash -c "$(from_docs subscribe)"
    wait_for 20 grep -q sample "$LAB/stream.log"
    ctl pause --cluster two
    ctl reload
    has_samples() { (($(grep -c '"event":"sample"' "$LAB/stream.log") >= 3)); }
    wait_for 20 has_samples
    daemon_stop
    wait_for 20 has_exited "$(pid_of stream)"
    json_is --slurp 'all(.protocol == 1) and (map(.event) - ["sample"] == ["pauses", "reload"]) and
        (map(select(.event == "sample").data.clusters[1].paused) | first == false and last)' "$LAB/stream.log"
}

@test "check judges the period's worst p99 by its thresholds, and is unknown with no daemon" {
    need_dirty_pages
    run -3 ctl check
    contains "$output" "CKPTD UNKNOWN - "
    daemon_start
    run -0 ctl check
    [[ $output =~ ^"CKPTD OK - "[^|]*" | 'lab_backlog'="[0-9]+"B;;;0 'two_backlog'=" ]]
    run -3 ctl check --warning 10ms
    run -1 ctl check --need-module --json
    json_is '.state == "WARNING" and (.reasons[0] | test("not attached"))' <<<"$output"
    ctl pause
    dirty_pages "$PGDATA/base/5/1" 400 1
    wait_for 20 status_is '.clusters[0].dirty_bytes > 2048'
    run -2 ctl check --backlog-warning 1kB --backlog-critical 2kB
    contains "$output" "CKPTD CRITICAL - lab: backlog"
}

@test "the shell completes commands, their options and clusters" {
    daemon_start
    # shellcheck source=tools/completion/ckptctl.bash
    . "$LAB_TREE/tools/completion/ckptctl.bash"
    completed() {
        COMP_WORDS=(ckptctl "$@") COMP_CWORD=$#
        _ckptctl "$BUILD/ckptctl"
        echo "${COMPREPLY[*]}"
    }
    [[ $(completed re) == "report resume reload replay" ]]
    [[ $(completed history --c) == "--cluster --csv" ]]
    [[ $(completed pause --for "") == "" ]]
    [[ $(completed --socket "$LAB/run/ckptd.sock" pause --cluster t) == two ]]
}
