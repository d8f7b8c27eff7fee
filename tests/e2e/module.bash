# shellcheck shell=bash
# shellcheck disable=SC2119 # dirty_buffers has a default
# For tests of the module in a real server, against a daemon whose every lease the test chooses.

# shellcheck source=tests/helpers.bash
. "$BATS_TEST_DIRNAME/../helpers.bash"

# The call in which the checkpointer naps, and what strace shows of it up to its timeout.
# shellcheck disable=SC2034 # for the tests
if server_has_hook; then
    NAP_CALL=epoll_wait NAP='epoll_wait\(.*], 1, '
else
    NAP_CALL=poll NAP='poll\(.*], 2, '
fi

setup() {
    open_module_lab
}

open_module_lab() {
    lab_open
    mkdir -m 755 "$LAB/run"
    cluster_copy "$TEST_TEMPLATE" "$LAB/data"
    cluster_preload_module
    quick_checkpoints
}

times_attached() {
    grep -c 'ckptd is attached' "$PGHOST/server.log" || true
}

has_attached_since() {
    (($(times_attached) > $1))
}

# script KEY=VALUE...: starts a scripted daemon in place of any other, and the server if need be.
script() {
    [[ -e $PGDATA/postmaster.pid ]] || cluster_start
    reap script KILL
    rm -f "$LAB/script.log"
    local before
    before=$(times_attached)
    spawn script python3 "$BATS_TEST_DIRNAME/scripted_daemon.py" "$LAB/run/pace.sock" "$@"
    wait_for 30 has_attached_since "$before"
}

# reports FILTER: applies a jq filter to the array of all reports so far.
reports() {
    jq --slurp "$1" "$LAB/script.log"
}

reported() {
    [[ $(reports "$1" 2>/dev/null) == true ]]
}

# delay write|sync: what the module added to the checkpoint that has just ended, in seconds.
delay() {
    wait_for 20 reported '.[-1].phase == 0 and .[-1].elapsed_usec > 0' || return
    reports ".[-1].$1_delay_usec / 1e6"
}

# Dirties the table's pages where they lie. Only over such pages may a flush hint be left out.
rewrite_buffers() {
    sql "SELECT count(*) FROM (SELECT FROM t FOR UPDATE) locked" >/dev/null
}

old_table() {
    dirty_buffers
    sql CHECKPOINT
}

dirty_old_buffers() {
    old_table
    rewrite_buffers
}

# hold write|sync [KEY=VALUE...]: leaves a checkpoint waiting in that phase.
hold() {
    script "$1_waits=-1" "${@:2}"
    "${DIRTY:-dirty_buffers}"
    checkpoint_begin
    wait_for 60 reported ".[-1].question == \"$1\" and .[-1].$1_delay_usec > 1.2e6"
    ! checkpoint_is_over
}

files_synced() {
    reports '.[-1].files_synced'
}

# request PATH...: from the data directory.
request() {
    (cd "$PGDATA" && stat --format='%n %i' "$@") >"$LAB/draft"
    mv "$LAB/draft" "$LAB/requests"
}

has_its_blocks() {
    local extents
    extents=$(filefrag -v "$1") && [[ $extents != *delalloc* ]]
}

is_waiting_in() {
    [[ $(sql "SELECT count(*) FROM pg_stat_activity WHERE wait_event ILIKE '$1'") == 1 ]]
}
