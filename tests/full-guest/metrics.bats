#!/usr/bin/env bats
# From the probes to the dashboard: a real server, the exporter's unit and a real Prometheus.

load ../helpers

PROMETHEUS_PORT=9090

setup() {
    lab_open
}

teardown() {
    if [[ -z ${BATS_TEST_COMPLETED:-} ]]; then
        ctl status --json || true
        journalctl --unit=ckptd-exporter --lines=20
        tail -n 8 "$LAB"/*.log | cut -c 1-400
    fi
    systemctl stop ckptd-exporter || true
    rm -f /run/systemd/system/ckptd-exporter.service /usr/local/bin/ckptd-exporter
    lab_close
    rm -rf /run/ckptd
}

# get PORT PATH: prints the body.
get() {
    printf 'GET %s HTTP/1.0\r\n\r\n' "$2" | socat -t 60 - "TCP:127.0.0.1:$1,shut-none" | sed '1,/^\r$/d'
}

exporter_says() {
    get 19187 /metrics 2>/dev/null | grep -x -- "$1" >/dev/null
}

# both_hosts_have QUERY: which must need no encoding.
both_hosts_have() {
    [[ $(get $PROMETHEUS_PORT "/api/v1/query?query=$1" 2>/dev/null |
        jq '[.data.result[].metric.instance] | unique | length') == 2 ]]
}

exporter_start() {
    systemd-sysusers "$LAB_TREE/systemd/ckptd.sysusers"
    install -D "$BUILD/ckptd-exporter" /usr/local/bin/ckptd-exporter
    cp "$LAB_TREE/systemd/ckptd-exporter.service" /run/systemd/system/
    systemctl daemon-reload
    systemctl start ckptd-exporter
}

exporter_is_confined() {
    local process
    process=/proc/$(systemctl show --value -p MainPID ckptd-exporter)
    (($(stat --format=%u "$process") != 0))
    [[ $(grep -oP '^Cap(Prm|Eff|Bnd):\s*\K.*' "$process/status" | sort -u) == 0000000000000000 ]]
    systemd-analyze security --threshold=15 ckptd-exporter.service | tail -n 1 | sed 's/^/# /' >&3
    ((PIPESTATUS[0] == 0))
}

# One exporter stands for two hosts, whose clusters and devices so have the same names.
prometheus_start() {
    cat >"$LAB/prometheus.yml" <<END
global: {scrape_interval: 3s, evaluation_interval: 10s}
rule_files: [$LAB_TREE/tools/dashboards/alerts.yml]
scrape_configs:
  - job_name: databases
    static_configs:
      - {targets: ["127.0.0.1:19187"], labels: {instance: db1}}
      - {targets: ["127.0.0.1:19187"], labels: {instance: db2}}
END
    spawn prometheus "$BUILD/prometheus/prometheus" --config.file="$LAB/prometheus.yml" \
        --storage.tsdb.path="$LAB/tsdb" --web.listen-address=127.0.0.1:$PROMETHEUS_PORT
}

# A capacity is known only once the disk has been saturated. This is also where it is read from.
saturate_disk() {
    dd if=/dev/zero of="$LAB/mnt/fio" bs=1M count=200 oflag=direct status=none
    disk_model raid seek_usec=15000 bytes_per_second=5000000 cache_bytes=262144
    disk_fio "$LAB/mnt/fio" 200M randwrite 8k 4 >/dev/null
    disk_fio "$LAB/mnt/fio" 200M write 128k 4 >/dev/null
    wait_for 60 status_is '.devices[0].capacity | .iops != null and .bytes_per_second != null'
    disk_model instant
    dd if="$LAB/mnt/fio" of=/dev/null bs=8k count=200 iflag=direct status=none
}

@test "Prometheus scrapes every metric, and each query of the dashboard and the rules finds its data" {
    since=$EPOCHSECONDS
    exporter_start
    wait_for 60 exporter_says 'ckptd_up 0'
    exporter_is_confined
    prometheus_start

    disk_create 640
    cluster_copy "$TEST_TEMPLATE" "$LAB/mnt/main"
    quick_checkpoints
    cluster_set "checkpoint_completion_target = 0.2" # it lasts until it is hurried
    cluster_preload_module
    # The unit hides /var/tmp, so the sockets are in their usual place.
    mkdir -p /run/ckptd
    ln -s /run/ckptd "$LAB/run"
    daemon_configure "probes = on"
    sed -i '/^runtime_dir/d' "$LAB/ckptd.ini"
    daemon_start
    cluster_start
    wait_for 60 exporter_says 'ckptd_module_attached{cluster="lab"} 1'
    wait_for 180 both_hosts_have ckptd_module_attached
    saturate_disk

    dirty_buffers 2000
    echo "INSERT INTO t VALUES ('x')" >"$LAB/load.sql"
    spawn load "$PG_BIN/pgbench" --no-vacuum --file="$LAB/load.sql" --rate=10 --time=600
    checkpoint_begin
    wait_for 90 both_hosts_have ckptd_checkpoint_deadline_remaining_seconds
    wait_for 90 both_hosts_have ckptd_commit_latency_p99_seconds
    sql CHECKPOINT
    wait_for 90 both_hosts_have ckptd_last_checkpoint_sync_seconds
    seen=$EPOCHSECONDS
    wait_for 90 both_hosts_have "timestamp(ckptd_up)%3E$((seen + 8))"
    reap load

    get 19187 /metrics >"$LAB/metrics"
    "$BUILD/prometheus/promtool" check metrics <"$LAB/metrics"
    same_lines <(grep -oP '^\| `\Kckptd_\w+' "$LAB_TREE/docs/metrics.md" | sort) \
        <(get $PROMETHEUS_PORT /api/v1/label/__name__/values | jq --raw-output '.data[]' |
            sed -nE 's/_(bucket|sum|count)$//; /^ckptd_/p' | sort -u)
    # Each transaction flushes the WAL once, and the probes are not told of transactions.
    holds "$(awk '/^ckptd_wal_flush_duration_seconds_count/ { print $2 }' "$LAB/metrics") >= \
        0.8 * $(sql "SELECT count(*) FROM t WHERE repeat = 'x'")"

    daemon_stop
    wait_for 60 both_hosts_have 'ALERTS%7Balertname=%22CkptdDown%22%7D'
    python3 "$BATS_TEST_DIRNAME/dashboard_queries.py" $PROMETHEUS_PORT "$since" \
        "$LAB_TREE/tools/dashboards" db1 db2 >"$LAB/queries"
    sed 's/^/# /' "$LAB/queries" >&3
}
