#!/usr/bin/env bats
# Clients that misbehave while a real checkpoint is being paced.

load ../helpers

setup() {
    lab_open
    need_block_device
    cluster_copy "$TEST_TEMPLATE" "$LAB/data"
    cluster_preload_module
    quick_checkpoints
    daemon_configure "probes = off" "max_rate = 16kB"
    daemon_start
    cluster_start
    wait_for 30 status_is '.clusters[0].module == "attached"'
    dirty_buffers 14000
    checkpoint_begin
    wait_for 60 status_is '.clusters[0].leases_deferred > 0'
}

resident_kb() {
    grep -oP '^RssAnon:\s*\K[0-9]+' "/proc/$(pid_of ckptd)/status"
}

is_ready_or_gone() {
    grep -q ready "$LAB/$1.log" || has_exited "$(pid_of "$1")"
}

# endures MANNER...: of rude_client.py, all at once.
endures() {
    local manner before delay
    before=$(resident_kb)
    for manner; do
        spawn "$manner" python3 "$BATS_TEST_DIRNAME/rude_client.py" "$LAB/run" "$manner"
        wait_for 60 is_ready_or_gone "$manner"
    done

    delay=$(status '.clusters[0].checkpoint.write_delay_usec')
    wait_for 60 status_is ".clusters[0].checkpoint | .paced and .write_delay_usec > $delay + 3e6"
    for manner; do
        ! has_exited "$(pid_of "$manner")" || fail "$(cat "$LAB/$manner.log")"
    done
    # The module would have left a daemon that was half a second behind.
    run -1 grep detached "$LAB/ckptd.log"
    (($(resident_kb) - before < 2048))
    (($(find "/proc/$(pid_of ckptd)/fd" -type l | wc -l) < 100))
    (($(wc -l <"$LAB/ckptd.log") < 10))
    daemon_stop
}

@test "oversized, deeply nested and endless requests are refused while pacing goes on" {
    endures oversized nested endless
}

@test "of a thousand idle clients on each socket 64 stay, while pacing goes on" {
    endures idle
}

@test "a client that never reads is not read from, while pacing goes on" {
    endures deaf
}

@test "a stranger who keeps connecting to pace.sock holds up neither pacing nor status" {
    endures knocking
}

@test "a checkpointer that floods the daemon neither holds up a pause nor fills the history" {
    sql "ALTER SYSTEM SET ckptd.enabled = off" "SELECT pg_reload_conf()"
    wait_for 30 status_is '.clusters[0].module == "absent"'
    cp /usr/bin/python3 "$LAB/postgres"
    # shellcheck disable=SC2016 # for the shell inside
    spawn flood env --chdir="$PGDATA" setpriv --reuid=postgres \
        bash -c 'exec -a "postgres: checkpointer " "$@"' - "$LAB/postgres" -c '
import itertools, os, socket, struct, sys
if os.fork():
    sys.exit(os.wait())
peer = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
peer.connect(sys.argv[1])
for lsn in itertools.count(1 << 40):
    peer.send(struct.pack("=IHH7Q6I", 0x636B7073, 2, 4, lsn, 10**15, *[1] * 11))' "$LAB/run/pace.sock"
    wait_for 60 status_is '.clusters[0].checkpoint_counts | map(.count) | add > 20000'
    ctl pause
    ctl history --json | json_is '.checkpoints | length > 0 and length < 330'
    run ! has_exited "$(pid_of flood)"
}
