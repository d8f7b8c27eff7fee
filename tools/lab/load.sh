# shellcheck shell=bash
# One timed run: pgbench at a fixed rate, on a fresh copy of a template, on a fresh emulated disk.

: "${LOAD_SCALE:=100}" "${LOAD_TPS:=600}" "${LOAD_CLIENTS:=16}" "${LOAD_SECONDS:=100}"
: "${LOAD_WARMUP_SECONDS:=10}" "${LOAD_SHARED_BUFFERS:=32MB}" "${LOAD_DISK:=raid}"
: "${LOAD_PROBES:=auto}" "${LOAD_WAL_SEGMENTS:=64}" "${LOAD_BGWRITER_PAGES:=100}"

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
    "$PG_BIN/pgbench" --initialize --init-steps=dtGvp --scale="$LOAD_SCALE" --fillfactor=90 \
        >"$LAB/pgbench-init.log" 2>&1 || fail "$(cat "$LAB/pgbench-init.log")" || return
    cluster_stop
    load_create_wal_segments
    cluster_set "fsync = on" "shared_buffers = $LOAD_SHARED_BUFFERS" "checkpoint_timeout = 30s" \
        "bgwriter_lru_maxpages = $LOAD_BGWRITER_PAGES" \
        "max_wal_size = 4GB" "min_wal_size = $((LOAD_WAL_SEGMENTS * 16))MB"
    rm "$PGHOST/server.log"
}

# Evicted pages would turn the run into a test of cold reads.
load_pin_files() {
    spawn vmtouch stdbuf -oL vmtouch -l -m 2G "$PGDATA/base" "$PGDATA/pg_wal"
    wait_for 120 grep -q LOCKED "$LAB/vmtouch.log"
    rm "$LAB/vmtouch.log"
}

# load_prepare TEMPLATE stock|daemon|module
load_prepare() {
    disk_create $(($(du -sm --apparent-size "$1" | cut -f 1) * 3 / 2 + 256))
    cluster_copy "$1" "$LAB/mnt/data"
    load_pin_files
    disk_model "$LOAD_DISK"
    if [[ $2 == module ]]; then
        cluster_preload_module
    fi
    if [[ $2 != stock ]]; then
        daemon_configure "probes = $LOAD_PROBES"
        daemon_start
    fi
    cluster_start
}

# load_run RESULTS: leaves there what report.py reads, and prints pgbench's progress.
load_run() {
    local out=$1 reads writes start
    mkdir -p "$out"
    reads=$(disk_counter reads) writes=$(disk_counter writes) start=$(date +%s.%N)
    {
        "$PG_BIN/pgbench" --no-vacuum --skip-some-updates --protocol=prepared --progress=10 \
            --client="$LOAD_CLIENTS" --rate="$LOAD_TPS" --time="$LOAD_SECONDS" \
            --log --log-prefix="$out/transactions" >"$out/pgbench.log"
    } 2>&1
    reads=$(($(disk_counter reads) - reads)) writes=$(($(disk_counter writes) - writes))
    ((reads * 50 < writes)) ||
        fail "The disk served $reads reads beside $writes writes: the data was not cached." || return

    mv "$out"/transactions.* "$out/transactions"
    cp "$PGHOST/server.log" "$out/server.log"
    if [[ -e $LAB/ckptd.pid ]]; then
        ctl status --json >"$out/status.json"
    fi
    jq -n --argjson start "$start" --argjson seconds "$LOAD_SECONDS" --argjson tps "$LOAD_TPS" \
        --argjson warmup "$LOAD_WARMUP_SECONDS" '$ARGS.named' >"$out/run.json"
}

load_clean_up() {
    reap ckptd
    cluster_stop immediate
    reap vmtouch
    disk_destroy
    rm -f "$PGHOST/server.log"
}
