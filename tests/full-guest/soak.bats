#!/usr/bin/env bats
# One daemon lives through TEST_SOAK_MINUTES of load and faults, and must end no larger than it was
# after a warm-up. TEST_SEED draws the actions; how many fit in the time depends on the machine.

load ../helpers
load faults
load soak_actions
load soak_gauges

: "${TEST_SOAK_MINUTES:=30}" "${TEST_SEED:=1}"

# A weight, then a command of soak_actions.bash. The warm-up does each once, in this order.
RESTARTS=(
    "1 restart_server fast"
    "1 restart_server immediate"
    "1 crash_checkpointer"
)
ACTIONS=(
    "8 extend_table"
    "3 shrink_table"
    "3 truncate_table"
    "3 drop_table"
    "2 use_temporary_files"
    "2 replace_tablespace"
    "3 sql CHECKPOINT"
    "3 change_disk"
    "2 freeze_disk"
    "2 suspend_daemon"
    "1 reload_with_second_cluster"
    "2 reload_badly"
    "4 reload_with_any_settings"
    "1 be_rude oversized"
    "1 be_rude nested"
    "1 be_rude endless"
    "1 be_rude knocking"
    "1 be_rude idle"
    "1 be_rude deaf"
    "2 ctl status"
    "1 ctl report"
    "1 ctl files"
    "1 ctl watch --count 3"
    "1 ctl trace --for 2s"
    "1 ctl pause --for 3s"
    "4 sleep 3"
)

# malloc keeps some of what a new peak took.
DAEMON_SLACK_KB=256
CHECKPOINTER_SLACK_KB=256

act() {
    local command
    read -r -a command <<<"${1#* }"
    echo "$SECONDS ${command[*]}" >>"$LAB/actions.log"
    "${command[@]}" >/dev/null
}

# act_for SECONDS ROW...
act_for() {
    local end=$((SECONDS + $1)) row tickets=() i
    for row in "${@:2}"; do
        for ((i = 0; i < ${row%% *}; i++)); do
            tickets+=("$row")
        done
    done
    while ((SECONDS < end)); do
        act "${tickets[RANDOM % ${#tickets[@]}]}"
    done
}

open_soak() {
    # Or khugepaged could turn one page of a thread's stack into 2 MB, at any time.
    echo never >/sys/kernel/mm/transparent_hugepage/enabled
    small_cluster_on ext4
    cluster_preload_module
    cluster_set "restart_after_crash = on" "shared_buffers = 4MB" "max_wal_size = 48MB" \
        "min_wal_size = 8MB" "client_min_messages = warning"
    cluster_start
    usual_disk
    attach
}

come_to_rest() {
    load_stop
    usual_disk
    reload_with
    ctl resume >/dev/null
    wait_for 60 status_is '.clusters[0].module == "attached"'
    # The second removes the files that were dropped during the first.
    sql CHECKPOINT CHECKPOINT
    sync --file-system "$LAB/mnt"
}

still_paces() {
    local drained
    drained=$(status '.clusters[0].drained_bytes')
    reload_with "max_rate = 16kB"
    sql "UPDATE wide SET v = 0"
    checkpoint_begin
    wait_for 120 status_is '.clusters[0] | .phase != "idle" and
        (.checkpoint | .paced and .write_delay_usec + .sync_delay_usec > 2e6)'
    reload_with
    wait_for 120 checkpoint_is_over
    wait_for 60 status_is ".alerts == [] and .clusters[0].drained_bytes > $drained"
}

@test "through a soak of load and faults, memory, descriptors, threads and maps do not grow" {
    RANDOM=$TEST_SEED
    open_soak
    load_start
    for row in "${RESTARTS[@]}" "${ACTIONS[@]}"; do
        act "$row"
    done
    come_to_rest
    gauge_checkpointer >"$LAB/checkpointer.before"
    gauge_daemon >"$LAB/daemon.before"
    drained=$(status '.clusters[0].drained_bytes')
    echo "# seed $TEST_SEED: warm and at rest after $SECONDS s" >&3

    # One checkpointer lives through the first half.
    checkpointer=$(checkpointer)
    load_start
    act_for $((TEST_SOAK_MINUTES * 30)) "${ACTIONS[@]}"
    come_to_rest
    (($(checkpointer) == checkpointer))
    gauge_checkpointer >"$LAB/checkpointer.after"

    load_start
    act_for $((TEST_SOAK_MINUTES * 30)) "${RESTARTS[@]}" "${ACTIONS[@]}"
    come_to_rest
    gauge_daemon >"$LAB/daemon.after"
    drained=$(($(status '.clusters[0].drained_bytes') - drained))
    echo "# $(sql "SELECT sum(v) FROM wide") updates," \
        "$(grep -c 'checkpoint complete' "$PGHOST/server.log") checkpoints," \
        "$(grep -c 'has attached' "$LAB/ckptd.log") attachments, $drained bytes drained" >&3
    echo "# actions:$(cut -d ' ' -f 2 "$LAB/actions.log" | sort | uniq -c | tr -s ' \n' ' ')" >&3

    grown=$(growth daemon "$DAEMON_SLACK_KB" && growth checkpointer "$CHECKPOINTER_SLACK_KB")
    still_paces
    [[ -z $grown ]] || fail "$grown"
    ((drained > 0))
    daemon_stop
}
