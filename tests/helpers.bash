# shellcheck shell=bash
# What the end-to-end and the guest tests share, on top of the harness.

bats_require_minimum_version 1.8.0
# shellcheck source=lab/harness/lab.sh
. "$BATS_TEST_DIRNAME/../../lab/harness/lab.sh"

teardown() {
    retry_if_kernel_wrote
    if [[ -z ${BATS_TEST_COMPLETED:-} && -d ${LAB:-} ]]; then
        ctl status --json || true
        tail -n 8 "$LAB"/*.log "$LAB"/pg/*.log 2>/dev/null | cut -c 1-400
        # A sanitizer's report ends in a legend, and says what happened at its start.
        grep -shE -A 24 'ERROR: \w+Sanitizer' "$LAB"/*.log | cut -c 1-200
    fi
    lab_close
}

# holds EXPRESSION: of arithmetic, in floating point. To awk, a null or a gap would be a zero.
holds() {
    local missing='null|(^|[&|(<>=]) *[-+] '
    [[ ! $1 =~ $missing ]] || fail "a figure is missing in: $1" || return
    awk "BEGIN { exit !($1) }" || fail "not true: $1"
}

# within PERCENT VALUE REFERENCE
within() {
    holds "$3 > 0 && $2 >= $3 * (1 - $1 / 100) && $2 <= $3 * (1 + $1 / 100)"
}

contains() {
    [[ $1 == *"$2"* ]] || fail "\"$2\" is not in: $1"
}

# json_is JQ_ARGUMENT...: jq prints true. Its --exit-status would also pass if there were no input.
json_is() {
    local answer
    answer=$(jq "$@") || return
    [[ $answer == true ]] || fail "${answer:-nothing}, and not true, from: jq $*"
}

# same_lines FILE FILE: they are alike, and not because both are empty.
same_lines() {
    local first
    first=$(cat "$1" && echo .) || return
    [[ $first != . ]] || fail "there is nothing to compare" || return
    diff <(printf %s "${first%.}") "$2"
}

# refused TEXT COMMAND...: it fails with one message, which has the text in it.
# shellcheck disable=SC2154 # bats sets $stderr
refused() {
    run --separate-stderr -1 "${@:2}"
    contains "$stderr" "$1"
    ((${#stderr_lines[@]} == 1))
}

# pretend_cluster DIRECTORY: the shape of a data directory, for tests that write its files.
pretend_cluster() {
    PGDATA=$1
    mkdir -p "$PGDATA"/{base/5,pg_wal,pg_tblspc}
    touch "$PGDATA/PG_VERSION"
}

# A lab with a pretended cluster, and the settings for a sanitized daemon without probes.
open_pretended_cluster() {
    lab_open
    export CKPTD=$BUILD/sanitized/ckptd
    pretend_cluster "$LAB/data"
    daemon_configure "probes = off"
}

# dirty_pages FILE COUNT STRIDE [FIRST]: writes every STRIDE-th 8 kB page, and does not sync.
dirty_pages() {
    python3 -c '
import os, sys
count, stride, first = map(int, sys.argv[2:])
fd = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT)
for i in range(count):
    os.pwrite(fd, b"x" * 8192, (first + i * stride) * 8192)
' "$1" "$2" "$3" "${4:-0}"
}

# allocate FILE MB: a clean file with all its blocks written, since the daemon leaves new pages alone.
allocate() {
    dd if=/dev/zero of="$1" bs=1M count="$2" oflag=direct conv=fsync,notrunc status=none
}

# rewrite_pages FILE COUNT STRIDE [FIRST]: the same, but the pages have their blocks already.
rewrite_pages() {
    dirty_pages "$@"
    sync "$1"
    dirty_pages "$@"
}

# For a test whose pages must stay dirty, or without blocks, until ckptd comes to them. Anybody's
# sync writes them, and so does the flusher when they are old or memory is short. Each of those
# writes this older page as well, which ckptd never does.
need_dirty_pages() {
    [[ -e $LAB/witness ]] || echo dirty >"$LAB/witness"
}

# For a teardown. A failure counts unless the witness has been written, and the sixth always does.
retry_if_kernel_wrote() {
    [[ -z ${BATS_TEST_COMPLETED:-} && -e ${LAB:-}/witness ]] || return 0
    ! has_new_pages "$LAB/witness" || return 0
    echo "# the kernel wrote the pages in try $BATS_TEST_TRY_NUMBER of: $BATS_TEST_DESCRIPTION" >&3
    tail -n 3 "$BATS_OUT" | cut -c 1-200 | sed 's/^/#   /' >&3
    # shellcheck disable=SC2034 # for bats
    BATS_TEST_RETRIES=5
}

has_new_pages() {
    filefrag -v "$1" | grep -q delalloc
}

need_ext4() {
    [[ $(stat --file-system --format=%T "$LAB") == ext2/ext3 ]] || skip "/var/tmp is not on ext4"
}

need_block_device() {
    [[ -e /sys/dev/block/$(stat --format=%Hd:%Ld "$LAB") ]] ||
        skip "/var/tmp is not on a block device, so there is no writeback to pace"
}

# trace PID OPTION...: attaches strace, with its output in $LAB/trace.
trace() {
    rm -f "$LAB/strace.log" "$LAB/trace" # or an earlier trace would answer for this one
    spawn strace strace --follow-forks --decode-fds=path --output="$LAB/trace" --attach="$1" "${@:2}"
    wait_for 20 grep -q attached "$LAB/strace.log"
}

# The daemon must leave with status 0, which the sanitized build does only if it leaked nothing.
daemon_stop() {
    kill "$(pid_of ckptd)"
    wait "$(pid_of ckptd)"
    rm "$LAB/ckptd.pid"
}

# A cluster whose spread checkpoints take seconds, while the module's margins are many minutes.
# So only ckptd can hold one up, and only ckptd can let it go.
quick_checkpoints() {
    cluster_set "checkpoint_timeout = 1h" "checkpoint_completion_target = 0.001" \
        "autovacuum = off" "bgwriter_lru_maxpages = 0" "shared_buffers = 32MB"
}

dirty_buffers() {
    sql "DROP TABLE IF EXISTS t" \
        "CREATE TABLE t AS SELECT repeat('x', 1000) FROM generate_series(1, ${1:-7000})"
}

server_said() {
    grep -q -- "$1" "$PGHOST/server.log"
}

# A base backup that is not fast asks for a spread checkpoint, and waits for it.
checkpoint_begin() {
    spawn backup sql "SELECT pg_backup_start('test', false)"
}

checkpoint_is_over() {
    has_exited "$(pid_of backup)" && ! grep -q -i error "$LAB/backup.log"
}

checkpoint_spread() {
    checkpoint_begin
    wait_for 90 checkpoint_is_over
}

# logged write|sync|total: PostgreSQL's own figure for the last checkpoint, in seconds.
logged() {
    grep 'checkpoint complete' "$PGHOST/server.log" | tail -n 1 | grep -oP " $1=\K[0-9.]+"
}

# server_process BACKEND_TYPE: prints its process id.
server_process() {
    sql "SELECT pid FROM pg_stat_activity WHERE backend_type = '$1'"
}

checkpointer() {
    server_process checkpointer
}

server_has_hook() {
    [[ -e $("${PG_CONFIG:-pg_config}" --includedir-server)/postmaster/checkpointer_hooks.h ]]
}

need_redirection() {
    ! server_has_hook || skip "with the checkpointer's hook, the module goes without this"
}

# Starts the server so that it alone sees ckptd among its extensions.
cluster_start_with_extension() {
    local shared
    shared=$("${PG_CONFIG:-pg_config}" --sharedir)/extension
    unshare --mount true || skip "there are no mount namespaces here"
    cp -r "$shared" "$LAB/extension"
    install -m 644 "$LAB_TREE"/pg/ckptd{.control,--1.sql} "$LAB/extension"
    # shellcheck disable=SC2016 # for the shell inside
    unshare --mount --propagation slave bash -c 'mount --bind "$0" "$1" && cd / && exec "${@:2}"' \
        "$LAB/extension" "$shared" setpriv --reuid=postgres --regid=postgres --clear-groups \
        "$PG_BIN/pg_ctl" start --wait --silent --log="$PGHOST/server.log" -o "-k $PGHOST" 3>&-
}
