#!/usr/bin/env bats
# Servers that are hard to discover. The daemon searches a PID namespace of its own.

load module

setup() {
    open_module_lab
    need_block_device
    unshare --pid --fork --mount-proc true || skip "there are no PID namespaces here"
    printf '%s\n' "[daemon]" "runtime_dir = $LAB/run" "state_dir = $LAB/state" "probes = off" \
        >"$LAB/ckptd.ini"
}

# beside_daemon SCRIPT [WRAPPER]: the script finds $LAB in $0.
beside_daemon() {
    spawn ckptd unshare --pid --fork --kill-child --mount-proc bash -c \
        "$1"$'\n'"exec ${2:-} '$BUILD/sanitized/ckptd' --config \"\$0/ckptd.ini\"" "$LAB"
}

teardown() {
    [[ -n ${BATS_TEST_COMPLETED:-} ]] || tail -n 8 "$LAB"/*.log
    reap ckptd KILL
    rm -f "$PGDATA/postmaster.pid" # its process id is one of that namespace
    lab_close
}

@test "a server under another name is found, paced, sampled, and read by doctor" {
    install -D "$PG_BIN/postgres" "$LAB/bin/edb-postgres"
    "$LAB/bin/edb-postgres" --version || skip "this server's program runs only where it is installed"
    ln -s "$PG_BIN/psql" "$LAB/bin"
    beside_daemon "env --chdir=/ setpriv --reuid=postgres --regid=postgres --clear-groups \
        \$0/bin/edb-postgres -D $PGDATA -k $PGHOST -c full_page_writes=off &"
    wait_for 60 status_is '.clusters | length == 1 and (.[0] | .module == "attached" and .waits != null)'
    status_is ".clusters[0] | .data_directory == \"$PGDATA\" and .checkpointer_pid == $(checkpointer)"
    dirty_buffers
    checkpoint_spread
    status_is '.clusters[0].leases_granted > 0'

    { nsenter --pid --mount --target "$(pgrep --parent "$(pid_of ckptd)")" \
        "$BUILD/ckptctl" --socket "$LAB/run/ckptd.sock" doctor --json || true; } >"$LAB/findings.log"
    json_is '.findings | any(.subject == "full_page_writes" and .level == "problem")' "$LAB/findings.log"
}

@test "a server whose directory the daemon may not search is named in an alert" {
    beside_daemon "env --chdir=/ setpriv --reuid=postgres --regid=postgres --clear-groups \
        $PG_BIN/postgres -D $PGDATA -k $PGHOST &" "setpriv --bounding-set=-dac_override,-dac_read_search"
    wait_for 60 grep -q "PostgreSQL runs as process [0-9]*, but ckptd may not look at it" "$LAB/ckptd.log"
    status_is '.clusters == [] and (.alerts | tostring | contains("may not look at it"))'
}

@test "a cluster stays watched while the daemon is too short of descriptors to list the processes" {
    beside_daemon "env --chdir=/ setpriv --reuid=postgres --regid=postgres --clear-groups \
        $PG_BIN/postgres -D $PGDATA -k $PGHOST &"
    wait_for 60 status_is '.clusters | length == 1'
    trace "$(pgrep --parent "$(pid_of ckptd)")" --trace-path=/proc --trace=openat --inject=openat:error=ENFILE
    has_failed_twice() { ctl reload >/dev/null && (($(grep -c INJECTED "$LAB/trace") > 1)); }
    wait_for 60 has_failed_twice
    status_is '.clusters | length == 1'
    run -1 grep "no longer watching" "$LAB/ckptd.log"
}

@test "other programs are no servers, even if they work in a data directory and fork" {
    cat >"$LAB/family.py" <<'END'
import os, sys, time
directory, leaders, others = sys.argv[1], *map(int, sys.argv[2:])
os.chdir(directory)
for child in range(leaders + others):
    if os.fork() == 0:
        if child < leaders:
            os.setsid()
        time.sleep(600)
while sum(os.getsid(int(pid)) == int(pid) for pid in
          open(f"/proc/self/task/{os.getpid()}/children").read().split()) < leaders:
    time.sleep(0.01)
print(flush=True)
time.sleep(600)
END
    for name in forks one_session unlocked shaped; do
        pretend_cluster "$LAB/$name"
        [[ $name == unlocked ]] || touch "$PGDATA/postmaster.pid"
    done
    # shellcheck disable=SC2016 # for the shell inside
    beside_daemon 'for each in "forks 0 3" "one_session 1 2" "unlocked 2 0" "shaped 2 0"; do
        read -r < <(python3 "$0/family.py" "$0"/$each); done'
    wait_for 60 status_is '.clusters | length > 0'
    status_is '(.clusters | map(.name)) == ["shaped"] and .alerts == []'
}
