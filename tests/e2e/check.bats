#!/usr/bin/env bats
# The labels of ckptctl check's performance data.

load ../helpers

setup() {
    lab_open
    export CKPTCTL=$BUILD/sanitized/ckptctl
    pretend_cluster "$LAB/data"
    daemon_configure "probes = off" "policy = observe"
}

# labels_are NAME LABEL...: of clusters with those names, in the line and in the JSON.
labels_are() {
    local expected=(lab_backlog)
    while (($#)); do
        pretend_cluster "$LAB/data$#"
        printf '%s\n' "[cluster $1]" "data_directory = $PGDATA" >>"$LAB/ckptd.ini"
        expected+=("$2_backlog")
        shift 2
    done
    daemon_start
    wait_for 20 status_is ".clusters | length == ${#expected[@]}"
    run ctl check
    [[ "$status $output" == "0 CKPTD OK"* || "$status $output" == "1 CKPTD WARNING"* ]]
    [[ $output =~ ^CKPTD\ [^|]*\ \|(\ \'[^\'=|]+\'=[0-9]+B\;\;\;0)+$ ]]
    same_lines <(grep -oP " '\K[^']+(?='=)" <<<"$output") <(printf '%s\n' "${expected[@]}")
    same_lines <(ctl check --json | jq --raw-output '.performance[].label') <(printf '%s\n' "${expected[@]}")
}

@test "check: names that differ in a reserved character get different labels" {
    labels_are 'a|b' a%7Cb a=b a%3Db a_b a_b a%7Cb a%257Cb
    contains "$output" "a%7Cb: WAL flushes are not timed"
}

@test "check: a control character or a stray byte is told from the text that spells it" {
    labels_are $'a\ab' a%07b 'a\x07b' 'a\x07b' $'a\xc2\x85b' a%C2%85b \
        $'a\xfeb' 'a\xfeb' $'a\xffb' 'a\xffb' 'a\xffb' 'a\xffb%002'
}

@test "check: a name that needs no escape is its own label" {
    labels_are main main 'é 15/x-2' 'é 15/x-2' 50% 50% 'a\b' 'a\b'
}
