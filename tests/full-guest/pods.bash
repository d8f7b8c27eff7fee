# shellcheck shell=bash
# The containers of deploy/ under runc, with these functions in place of an engine and a kubelet.
# An image is this machine's /usr, and what its recipe adds to that other than packages.

DEPLOY=$LAB_TREE/deploy
RUNC=$BUILD/guest/runc

runc() {
    "$RUNC/runc" --root "$LAB/runc" "$@"
}

# recipe_runs NAME: the commands of its RUN lines, one on each line.
recipe_runs() {
    sed -z 's/\\\n//g' "$DEPLOY/$1.Containerfile" | sed -n 's/^RUN //p'
}

image() {
    echo "$BATS_FILE_TMPDIR/$1/root"
}

image_build() {
    local root command
    root=$(image "$1")
    mkdir -p "$root"/{usr,etc,../upper,../work}
    mount -t overlay -o "lowerdir=/usr,upperdir=$root/../upper,workdir=$root/../work" image "$root/usr"
    cp -a /bin /sbin /lib /lib64 "$root"
    cp -a /etc/ld.so.cache "$root/etc"
    grep ^root: /etc/passwd >"$root/etc/passwd"
    grep ^root: /etc/group >"$root/etc/group"
    while read -r command; do
        case $command in
        apt-get* | scripts/need-packages*) ;;
        make*) (cd "$LAB_TREE" && MAKEFLAGS=--silent sh -c "${command/\/image/$root}") ;;
        *) chroot "$root" sh -c "$command" ;;
        esac
    done < <(recipe_runs "$1")
}

manifests_read() {
    python3 -c '
import json, sys, yaml
json.dump([each for path in sys.argv[1:] for each in yaml.safe_load_all(open(path))], sys.stdout)
' "$DEPLOY"/*.yaml >"$BATS_FILE_TMPDIR/objects.json"
}

# objects FILTER: of all the manifests' objects, after the test's own $EDIT.
objects() {
    jq --raw-output "${EDIT:-.} | $1" "$BATS_FILE_TMPDIR/objects.json"
}

# container NAME FILTER: of its part of a manifest.
container() {
    objects ".[].spec.template.spec | (.initContainers[]?, .containers[]?) | select(.name == \"$1\") | $2"
}

# container_prepare NAME: its bundle, and what it mounts.
container_prepare() {
    local bundle=$LAB/bundles/$1 image
    image=$(container "$1" '.image | sub("[-:].*"; "")')
    mkdir -p "$bundle" "$LAB/node/maps/ckptd"
    objects '.[] | select(.kind == "ConfigMap").data."ckptd.ini"' >"$LAB/node/maps/ckptd/ckptd.ini"
    objects . | jq --from-file "$BATS_TEST_DIRNAME/container.jq" --arg name "$1" --arg image "$(image "$image")" \
        --arg node "$LAB/node" --arg claims "$LAB/mnt" --slurpfile seccomp "$RUNC/seccomp.json" \
        --arg path "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:$PG_BIN" >"$bundle/config.json"
    jq --raw-output '.mounts[] | select(.type == "bind").source' "$bundle/config.json" | xargs mkdir -p
}

# container_run NAME [OPTION...]
container_run() {
    container_prepare "$1"
    runc run --bundle "$LAB/bundles/$1" "${@:2}" "$1" </dev/null >"$LAB/$1.log" 2>&1 3>&-
}

container_pid() {
    runc state "$1" | jq .pid
}

container_has_stopped() {
    [[ $(runc state "$1" | jq --raw-output .status) == stopped ]]
}

container_stop() {
    runc kill "$1" TERM
    wait_for 30 container_has_stopped "$1"
    runc delete "$1"
}

# probe NAME KIND: runs that probe of the container once, within its time.
probe() {
    local words
    mapfile -t words < <(container "$1" ".$2 | .timeoutSeconds, .exec.command[]")
    timeout "${words[0]}" "$RUNC/runc" --root "$LAB/runc" exec "$1" "${words[@]:1}" >"$LAB/probe.log" 2>&1
}

containers_delete() {
    local name
    for name in $(runc list --quiet); do
        runc delete --force "$name"
    done
    [[ ! -d /sys/fs/cgroup/kubepods ]] || find /sys/fs/cgroup/kubepods -depth -type d -delete
}
