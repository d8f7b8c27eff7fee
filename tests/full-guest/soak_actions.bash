# shellcheck shell=bash
# What the soak does. An action draws from $RANDOM only outside subshells, which would reseed it.

# The load

# bench NAME OPTION...: runs the script on standard input until it is reaped.
bench() {
    cat >"$LAB/$1.sql"
    spawn "$1" "$PG_BIN/pgbench" --no-vacuum --time=1000000 --random-seed="$TEST_SEED" \
        --file="$LAB/$1.sql" "${@:2}"
}

# Spread checkpoints follow one another, so that the actions meet them in every phase.
load_start() {
    bench updates --client=2 --rate=20 --latency-limit=1000 <<'END'
\set id random(1, 500)
UPDATE wide SET v = v + 1 WHERE id = :id;
END
    bench checkpoints --connect <<'END'
SELECT pg_backup_start('soak', false);
\sleep 2 s
END
}

# load_stop [COMMAND...]: runs the command first, with the load still on.
load_stop() {
    local name
    for name in updates checkpoints; do
        ! has_exited "$(pid_of "$name")" || fail "the $name ended: $(tail "$LAB/$name.log")"
    done
    "${@:-true}"
    reap updates
    reap checkpoints
}

# Tables

# on_a_table SQL...: in which @ stands for its name.
on_a_table() {
    local name=t$((RANDOM % 12))
    sql "CREATE TABLE IF NOT EXISTS $name (id int, pad text)" "${@//@/$name}"
}

rows() {
    echo "SELECT i, repeat('x', 1000) FROM generate_series(1, $1) i"
}

extend_table() {
    local count=$((1 + RANDOM % 1000))
    on_a_table "INSERT INTO @ $(rows "$count")"
}

shrink_table() {
    on_a_table "DELETE FROM @ WHERE ctid > '(8,0)'" "VACUUM @"
}

truncate_table() {
    on_a_table "TRUNCATE @"
}

drop_table() {
    on_a_table "DROP TABLE @"
}

# The probes see these dirtied, but they are never drained, and go without being written.
use_temporary_files() {
    sql "SET temp_buffers = 100" "SET work_mem = 64" \
        "CREATE TEMPORARY TABLE scratch (id, pad) AS $(rows 1500) ORDER BY -i"
}

# The old directory stays, so that the new one cannot have its inode and hide a stale entry.
replace_tablespace() {
    local directory
    directory=$(mktemp -d "$LAB/mnt/space.XXXXXX")
    chown postgres "$directory"
    sql "DROP TABLE IF EXISTS spaced" "DROP TABLESPACE IF EXISTS space" \
        "CREATE TABLESPACE space LOCATION '$directory'" \
        "CREATE TABLE spaced (id, pad) TABLESPACE space AS $(rows 500)"
}

# The server

restart_server() {
    load_stop cluster_stop "$1"
    cluster_start
    load_start
}

has_checkpointer_other_than() {
    local pid
    pid=$(checkpointer 2>/dev/null) && [[ -n $pid && $pid != "$1" ]]
}

crash_checkpointer() {
    local pid
    pid=$(checkpointer)
    load_stop kill -s KILL "$pid"
    wait_for 300 has_checkpointer_other_than "$pid"
    load_start
}

# The disk

usual_disk() {
    disk_model raid seek_usec=3000 bytes_per_second=20000000 cache_bytes=1048576
}

change_disk() {
    case $((RANDOM % 5)) in
    0) disk_model instant ;;
    1) disk_model raid ;;
    2) disk_model cloud iops=200 ;;
    3) disk_model cloud pause_usec=300000 pause_every_usec=3000000 ;;
    4) usual_disk ;;
    esac
}

freeze_disk() {
    disk_model freeze
    sleep $((1 + RANDOM % 5))
    disk_model mend
}

# The daemon

# For long enough that the module may give it up.
suspend_daemon() {
    kill -s STOP "$(pid_of ckptd)"
    sleep $((1 + RANDOM % 3))
    kill -s CONT "$(pid_of ckptd)"
}

daemon_said_more() {
    (($(grep -c "$1" "$LAB/ckptd.log") > $2))
}

# reload TEXT: and waits for the daemon to log that.
reload() {
    local before
    before=$(grep -c "$1" "$LAB/ckptd.log") || true
    kill -s HUP "$(pid_of ckptd)"
    wait_for 60 daemon_said_more "$1" "$before"
}

# reload_with [SETTING...]
reload_with() {
    daemon_configure "probes = on" "$@"
    reload reloaded
}

reload_with_any_settings() {
    case $((RANDOM % 6)) in
    0) reload_with "policy = observe" ;;
    1) reload_with "policy = adaptive, fsync-pause" "fsync_pause = 50ms" ;;
    2) reload_with "max_rate = 1MB" ;;
    3) reload_with "pace_fast_checkpoints = yes" ;;
    *) reload_with ;;
    esac
}

# It is on another device, which gets a thread of its own until the next reload.
reload_with_second_cluster() {
    (pretend_cluster "$LAB/second")
    daemon_configure "probes = on"
    printf '%s\n' "[cluster second]" "data_directory = $LAB/second" >>"$LAB/ckptd.ini"
    reload reloaded
    wait_for 60 status_is '.clusters | length == 2'
}

reload_badly() {
    daemon_configure "probes = on"
    echo "policy = nonsense" >>"$LAB/ckptd.ini"
    reload 'the old settings stay in force'
}

rude_client_is_done() {
    grep -q ready "$LAB/rude.log" || has_exited "$(pid_of rude)"
}

# be_rude MANNER
be_rude() {
    : >"$LAB/rude.log"
    spawn rude python3 "$LAB_TREE/tests/full/rude_client.py" "$LAB/run" "$1"
    wait_for 120 rude_client_is_done
    reap rude
    [[ $(<"$LAB/rude.log") == ready ]] || fail "$(<"$LAB/rude.log")"
}
