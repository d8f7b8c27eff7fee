# shellcheck shell=bash
# A table of 500 rows on a disk that can fail, and what becomes of them after a checkpoint.

# The pages that `change` dirties wait in the kernel, for the drain or for the fsync.
prepare() {
    small_cluster_on "$1"
    cluster_set "checkpoint_flush_after = 0"
    cluster_start
    # shellcheck disable=SC2034 # for the tests
    WIDE=$(file_of wide) ROUND=0
}

with_module() {
    cluster_stop
    cluster_preload_module
    cluster_start
}

has_failed_since() {
    (($(disk_counter failures) > $1))
}

redo_point() {
    "$PG_BIN/pg_controldata" "$PGDATA" | grep 'REDO location'
}

# begin [REDO_POINT]: starts a checkpoint, and a log that holds only what follows.
begin() {
    REDO=${1:-$(redo_point)}
    : >"$PGHOST/server.log"
    rm -f "$LAB/backup.log"
    checkpoint_begin
}

# conclude NAME: notes in $LAB/NAME how the checkpoint ended, and what the disk alone then has.
conclude() {
    wait_for 180 has_exited "$(pid_of backup)"
    if server_said PANIC; then
        wait_for 60 test ! -e "$PGDATA/postmaster.pid"
    fi
    {
        grep -oP '(PANIC|ERROR): .*|checkpoint complete' "$PGHOST/server.log" || true
        [[ $(redo_point) == "$REDO" ]] && echo "redo point kept" || echo "redo point moved"
    } >"$LAB/$1"
    recover
    sql "SELECT count(*) || ' rows' FROM wide WHERE v = $ROUND" >>"$LAB/$1"
    echo "# $1: $(paste -s -d ';' "$LAB/$1")" >&3
}

recover() {
    reap ckptd
    rm -f "$LAB"/{run,state}/halts.json*
    cluster_stop immediate
    disk_model mend
    disk_remount
    cluster_start
}

# grow COUNT: the new pages have no blocks until they are written back.
grow() {
    sql "INSERT INTO wide SELECT max + i, $ROUND, repeat('x', 500)
        FROM (SELECT max(id) FROM wide) last, generate_series(1, $1) i"
}

fill_up() {
    local size
    for size in 16M 1M 64k 4k; do
        while fallocate --offset "$(stat --format=%s "$LAB/mnt/ballast")" --length "$size" \
            "$LAB/mnt/ballast" 2>/dev/null; do :; done
    done
}

move_wal_away() {
    mv "$PGDATA/pg_wal" "$LAB/wal"
    ln -s "$LAB/wal" "$PGDATA/pg_wal"
}
