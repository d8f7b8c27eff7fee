# shellcheck shell=bash
# The harness that the demo and the tests share: a scratch directory, an emulated disk, a throwaway
# cluster and a daemon. Source it, call lab_open, and call lab_close on every way out.

LAB_TREE=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
BUILD=$LAB_TREE/build

# shellcheck source=lab/harness/disk.sh
. "$LAB_TREE/lab/harness/disk.sh"
# shellcheck source=lab/harness/cluster.sh
. "$LAB_TREE/lab/harness/cluster.sh"
# shellcheck source=lab/harness/daemon.sh
. "$LAB_TREE/lab/harness/daemon.sh"
# shellcheck source=lab/harness/workload.sh
. "$LAB_TREE/lab/harness/workload.sh"
# shellcheck source=lab/harness/load.sh
. "$LAB_TREE/lab/harness/load.sh"

fail() {
    echo "$*" >&2
    return 1
}

# wait_for SECONDS COMMAND...: until the command succeeds. Each try costs CPU, so they grow rarer.
wait_for() {
    local limit=$1 deadline=$((SECONDS + $1)) wait_tries=0
    shift
    until "$@"; do
        ((SECONDS < deadline)) || fail "still not true after $limit s: $*" || return
        if ((++wait_tries < 5)); then sleep 0.1; else sleep 0.25; fi
    done
}

# spawn NAME COMMAND...: in the background, with its output in $LAB/NAME.log.
spawn() {
    local name=$1
    shift
    "$@" >>"$LAB/$name.log" 2>&1 3>&- &
    echo $! >"$LAB/$name.pid"
}

pid_of() {
    cat "$LAB/$1.pid"
}

has_exited() {
    local stat
    ! { read -r stat <"/proc/$1/stat"; } 2>/dev/null || [[ $stat == *") Z "* ]]
}

# reap NAME [SIGNAL]: ends what spawn started, if it did, and waits for that.
reap() {
    [[ -e $LAB/$1.pid ]] || return 0
    local pid
    pid=$(pid_of "$1")
    {
        kill -s "${2:-TERM}" "$pid" || true
        kill -s CONT "$pid" || true
        wait_for 60 has_exited "$pid" || return
        wait "$pid" || true
    } 2>/dev/null # or the shell would announce each death
    rm "$LAB/$1.pid"
}

# Sets LAB.
lab_open() {
    ((EUID == 0)) || fail "This needs root, to run PostgreSQL as its own user. Use sudo." || return
    LAB=$(mktemp -d /var/tmp/ckptd-lab.XXXXXX) LAB_SCRATCH=
    chmod 755 "$LAB"
}

# Users of the disk go first. Nothing is deleted while it is still mounted.
lab_close() {
    [[ -d ${LAB:-} ]] || return 0
    local file name
    for file in "$LAB"/*.pid; do
        name=$(basename "$file" .pid)
        [[ $name == emudisk ]] || reap "$name" KILL
    done
    cluster_stop immediate
    disk_destroy && rm -rf --one-file-system "$LAB" ${LAB_SCRATCH:+"$LAB_SCRATCH"}
}

# For a script. LAB_SCRATCH may name one more directory to remove.
lab_open_until_exit() {
    lab_open || return
    trap 'trap "" INT TERM HUP; set +e; lab_close' EXIT
    trap 'exit 130' INT TERM HUP
}
