# shellcheck shell=bash
# One timed run: a workload at a fixed rate, on a fresh copy of a template, on a fresh disk. The
# defaults are an ordinary server: a quarter of the data in the buffers, and Linux's own expiry.

: "${LOAD_WORKLOAD:=pgbench}" "${LOAD_SCRIPT:=--skip-some-updates}" "${LOAD_SCALE:=100}"
: "${LOAD_TPS:=800}" "${LOAD_CLIENTS:=16}" "${LOAD_SECONDS:=70}" # a LOAD_TPS of 0 is flat out
: "${LOAD_SHARED_BUFFERS:=420MB}" "${LOAD_WAL_SEGMENTS:=64}" "${LOAD_BGWRITER_PAGES:=100}"
: "${LOAD_DISK:=raid}" "${LOAD_FILESYSTEM:=ext4}" # the disk `own` is the machine's, not emulated
: "${LOAD_PROBES:=auto}" "${LOAD_MAY_READ:=}" "${LOAD_COPIES:=1}" "${LOAD_SPARE_MB:=256}"

# Lines for postgresql.conf and for ckptd.ini, with semicolons between.
: "${LOAD_SETTINGS:=}" "${LOAD_CKPTD_SETTINGS:=}"

# The age in seconds at which files are written out. If it is empty, that is left to the kernel.
: "${LOAD_EXPIRY=30}"

# The transactions that the buffers have seen before the run, and whether it starts a checkpoint.
: "${LOAD_PRELOAD:=$((LOAD_TPS * 60))}" "${LOAD_FIRST_CHECKPOINT=yes}"

# A command that is run after those transactions, before the disk slows down.
: "${LOAD_ONCE_STARTED:=}"

# Creating a WAL segment is a burst of its own, which a server in its steady state is spared.
load_create_wal_segments() {
    local last number segment
    last=$(find "$PGDATA/pg_wal" -maxdepth 1 -name '0*' -printf '%f\n' | sort | tail -n 1)
    number=$((16#${last:8:8} * 256 + 16#${last:16:8}))
    while (($(find "$PGDATA/pg_wal" -maxdepth 1 -name '0*' | wc -l) < LOAD_WAL_SEGMENTS)); do
        number=$((number + 1))
        printf -v segment '%s/pg_wal/%s%08X%08X' "$PGDATA" "${last:0:8}" $((number / 256)) \
            $((number % 256))
        as_postgres truncate --size=16M "$segment"
    done
}

# load_build_template DIRECTORY
load_build_template() {
    cluster_create "$1"
    cluster_set "fsync = off" "max_wal_size = 128MB"
    cluster_start
    "workload_${LOAD_WORKLOAD}_create" || return
    cluster_stop
    load_create_wal_segments
    cluster_set "fsync = on" "checkpoint_timeout = 60s" \
        "bgwriter_lru_maxpages = $LOAD_BGWRITER_PAGES" \
        "max_wal_size = 4GB" "min_wal_size = $((LOAD_WAL_SEGMENTS * 16))MB"
    rm "$PGHOST/server.log"
}

# load_pin_files NAME. Evicted pages would turn the run into a test of cold reads, or come back as
# large folios.
load_pin_files() {
    spawn "$1" stdbuf -oL vmtouch -l -m 2G "$PGDATA/base" "$PGDATA/pg_wal"
    wait_for 120 grep -qs LOCKED "$LAB/$1.log"
    rm "$LAB/$1.log"
}

load_fill_buffers() {
    PGOPTIONS="-c synchronous_commit=off" "workload_${LOAD_WORKLOAD}_preload" "$LOAD_PRELOAD"
}

# load_with_expiry COMMAND...: it alone sees LOAD_EXPIRY as the kernel's setting.
load_with_expiry() {
    [[ $LOAD_EXPIRY ]] || exec "$@"
    echo $((LOAD_EXPIRY * 100)) >"$LAB/expiry"
    # shellcheck disable=SC2016 # for the shell inside
    exec unshare --mount --propagation slave bash -c \
        'mount --bind "$0" /proc/sys/vm/dirty_expire_centisecs && exec "$@"' "$LAB/expiry" "$@"
}

# The expiry is the whole machine's, so this stands in for the flusher's timer, which goes off every
# 5.12 s. The kernel's own thread does the writing, and every file then starts to age again.
load_wake_flusher() {
    local centiseconds=$(((LOAD_EXPIRY * 100 + 511) / 512 * 512))
    while true; do
        read -r -t "${centiseconds%??}.${centiseconds: -2}" <> <(:) || true # a sleep would outlive this shell
        sync --file-system "$LAB/mnt"
    done
}

# load_prepare TEMPLATE stock|daemon|module [COMMAND...]: each command may add to the fresh copy.
load_prepare() {
    local settings addition create=disk_create
    [[ $LOAD_DISK != own ]] || create=disk_create_own
    "$create" $(($(du -sm --apparent-size "$1" | cut -f 1) * (LOAD_COPIES + 1) + LOAD_SPARE_MB)) "$LOAD_FILESYSTEM"
    cluster_copy "$1" "$LAB/mnt/data"
    load_pin_files vmtouch
    IFS=';' read -r -a settings <<<"$LOAD_SETTINGS"
    cluster_set "shared_buffers = $LOAD_SHARED_BUFFERS" "${settings[@]}"
    [[ $2 != module ]] || cluster_preload_module
    for addition in "${@:3}"; do
        "$addition"
    done
    (($# == 2)) || load_pin_files vmtouch-added
    cluster_start
    load_fill_buffers
    $LOAD_ONCE_STARTED
    sync --file-system "$LAB/mnt"
    [[ $LOAD_DISK == own ]] || disk_model "$LOAD_DISK"
    if [[ $2 != stock ]]; then
        IFS=';' read -r -a settings <<<"$LOAD_CKPTD_SETTINGS"
        daemon_configure "probes = $LOAD_PROBES" "${settings[@]}"
        daemon_start load_with_expiry
    fi
    [[ $2 != module ]] || wait_for 30 status_is '.clusters[0].module == "attached"'
}

# load_start_checkpoint NAME [PORT]: a spread one, as the timer would start.
load_start_checkpoint() {
    spawn "$1" "$PG_BIN/psql" --no-psqlrc --port="${2:-5432}" \
        --command="SELECT pg_backup_start('spread', false)"
}

# The disk's traffic, the time that a hypervisor has taken and, if it runs, the daemon's CPU time and
# memory, as JSON.
load_counters() {
    {
        awk '{ printf "reads %s\nwrites %s\nwritten_bytes %.0f\n", $1, $5, $7 * 512 }' "$(disk_sysfs)/stat"
        awk '$1 == "cpu" { print "stolen_centiseconds", $9 }' /proc/stat
        if [[ -e $LAB/ckptd.pid ]]; then
            awk '{ sum += $1 } END { printf "cpu_nsec %.0f\n", sum }' "/proc/$(pid_of ckptd)"/task/*/schedstat
            awk '/^VmRSS/ { print "resident_kb", $2 }' "/proc/$(pid_of ckptd)/status"
        fi
    } | jq --raw-input --null-input '[inputs | split(" ") | {(.[0]): (.[1] | tonumber)}] | add'
}

# Once a second: the WAL that a crash would replay, and the daemon's status.
load_start_watching() {
    printf '%s\n' "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()
        ELSE pg_current_wal_insert_lsn() END - redo_lsn FROM pg_control_checkpoint() \watch 1" >"$LAB/wal.sql"
    spawn wal "$PG_BIN/psql" --no-psqlrc --quiet --tuples-only --no-align --file="$LAB/wal.sql"
    if [[ -e $LAB/ckptd.pid ]]; then
        spawn trace python3 "$LAB_TREE/lab/harness/watch.py" "$LAB/run/ckptd.sock"
    fi
}

# load_run RESULTS: leaves there what results.py reads, and prints pgbench's progress.
load_run() {
    local out=$1 before after start logged
    mkdir -p "$out"
    logged=$(stat --format=%s "$PGHOST/server.log")
    load_start_watching
    [[ -z $LOAD_EXPIRY ]] || spawn flusher load_wake_flusher
    [[ -z $LOAD_FIRST_CHECKPOINT ]] || load_start_checkpoint first-checkpoint
    before=$(load_counters) start=$(date +%s.%N)
    "workload_${LOAD_WORKLOAD}_run" "$out"
    after=$(load_counters)
    reap flusher KILL
    reap first-checkpoint
    reap wal
    reap trace

    mv "$LAB/wal.log" "$out/wal"
    [[ ! -e $LAB/trace.log ]] || mv "$LAB/trace.log" "$out/trace.jsonl"
    tail --bytes=+$((logged + 1)) "$PGHOST/server.log" >"$out/server.log"
    jq -n --argjson start "$start" --argjson seconds "$LOAD_SECONDS" --argjson tps "$LOAD_TPS" \
        --argjson before "$before" --argjson after "$after" '$ARGS.named' >"$out/run.json"
    [[ -z $LOAD_FIRST_CHECKPOINT ]] || grep -q 'checkpoint starting: force' "$out/server.log" ||
        fail "The run did not begin with a checkpoint: $(cat "$LAB/first-checkpoint.log")" || return
    [[ $LOAD_MAY_READ ]] ||
        jq -e '.after.reads - .before.reads < 100 + (.after.writes - .before.writes) / 50' "$out/run.json" >/dev/null ||
        fail "The disk served many reads: the data was not cached."
}

load_clean_up() {
    reap ckptd
    cluster_stop immediate
    reap vmtouch
    disk_destroy
    rm -f "$PGHOST/server.log"
}
