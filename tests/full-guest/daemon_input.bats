#!/usr/bin/env bats
# Bad input that needs a machine to itself: the search for clusters, and a disk that is full.

load ../helpers

setup() {
    lab_open
}

# pose NAME [SETPRIV_OPTION...]: a process called postgres, which works in $LAB/NAME.
pose() {
    spawn "$1" env --chdir="$LAB/$1" setpriv "${@:2}" "$LAB/postgres" 600
    wait_for 30 grep -qx postgres "/proc/$(pid_of "$1")/comm"
}

@test "the search believes only a postmaster.pid that is a plain file of the process's user" {
    cp /usr/bin/sleep "$LAB/postgres"
    for name in plain fifo link; do
        pretend_cluster "$LAB/$name"
    done
    touch "$LAB/plain/postmaster.pid"
    mkfifo "$LAB/fifo/postmaster.pid"
    ln -s ../plain/postmaster.pid "$LAB/link/postmaster.pid"
    for name in plain fifo link; do
        chown -R --no-dereference postgres "$LAB/$name"
        pose "$name" --reuid=postgres
    done
    # As a set-user-id program would be, in a directory like /tmp.
    install -d -m 1777 "$LAB/public"
    install -o nobody /dev/null "$LAB/public/postmaster.pid"
    pose public --ruid=nobody

    daemon_configure "probes = off"
    sed -i '/^\[cluster/,$d' "$LAB/ckptd.ini"
    unset PGDATA # there is no server for the teardown to stop
    daemon_start
    status_is '.clusters | map(.name) == ["plain"]'
    daemon_stop
}

@test "with state_dir full and its file torn, nothing is lost and the drain goes on" {
    disk_create 64
    state=$LAB/mnt/state
    mkdir "$state"
    stored=$LAB_TREE/tests/data/capacity-format-1.json
    cp "$stored" "$state/capacity.json.spare"
    head -c 100 "$stored" >"$state/capacity.json"
    sync --file-system "$state"
    for bytes in 8M 512K 32K 1K; do
        while fallocate --length="$bytes" "$(mktemp "$LAB/mnt/filler.XXXXXX")"; do :; done 2>/dev/null
    done

    pretend_cluster "$LAB/data"
    daemon_configure "probes = on"
    sed -i "s|$LAB/state|$state|" "$LAB/ckptd.ini"
    daemon_start
    wait_for 30 status_is '.alerts | any(.message | test("cannot save .*No space left"))'
    cmp "$stored" "$state/capacity.json"
    allocate "$PGDATA/base/5/1" 25
    dirty_pages "$PGDATA/base/5/1" 200 16
    wait_for 60 status_is '.clusters[0] | .drained_bytes > 1e6 and .dirty_bytes == 0'

    rm "$LAB"/mnt/filler.*
    wait_for 60 status_is '.alerts == []'
    daemon_stop
    cmp "$state"/capacity.json{,.spare}
    # shellcheck disable=SC2016 # for jq
    json_is --slurpfile before "$stored" 'contains($before[0])' "$state/capacity.json"
}
