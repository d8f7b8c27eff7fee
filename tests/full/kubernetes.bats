#!/usr/bin/env bats
# What can be checked of deploy/ without running it. full-guest/kubernetes.bats runs it.

load ../helpers

DEPLOY=$LAB_TREE/deploy

setup_file() {
    PYTHON=$("$LAB_TREE/scripts/fetch-kubernetes-api")
    export PYTHON
}

validate() {
    "$PYTHON" "$BATS_TEST_DIRNAME/manifest_schema.py" "$@"
}

# spoilt SED_SCRIPT MESSAGE: the daemon's manifest is refused after that edit.
spoilt() {
    sed "$1" "$DEPLOY/ckptd.yaml" >"$BATS_TEST_TMPDIR/spoilt.yaml"
    run -1 validate "$BATS_TEST_TMPDIR/spoilt.yaml"
    contains "$output" "$2"
}

@test "the manifests fit Kubernetes' schema" {
    run -0 validate "$DEPLOY"/*.yaml
    [[ $output == "$(cat "$DEPLOY"/*.yaml | grep -c '^kind:') objects are valid" ]]
}

@test "the schema's check refuses an unknown field, a wrong type, a missing field and a wrong group" {
    spoilt 's/hostPID/hostPid/' "DaemonSet.spec.template.spec.hostPid: V1PodSpec has no such field"
    spoilt 's/runAsUser: 19188/runAsUser: nobody/' "containers[1].securityContext.runAsUser: is not of the type int"
    spoilt 's|, mountPath: /etc/ckptd||' "containers[0].volumeMounts[3].mountPath: is required"
    spoilt 's|apps/v1|v1|' "DaemonSet: v1 has no such kind"
}

@test "the image's packages hold each library that its programs link" {
    listed=" $(sed -n '/^FROM [^ ]*$/,/^COPY/p' "$DEPLOY/ckptd.Containerfile" | tr '\n' ' ') libc6 "
    readelf --dynamic "$BUILD"/{ckptd,ckptctl,ckptd-exporter} | grep -oP 'NEEDED.*\[\K[^]]+' |
        sort -u >"$BATS_TEST_TMPDIR/libraries"
    grep -q libseccomp "$BATS_TEST_TMPDIR/libraries"
    while read -r library; do
        contains "$listed" " $(dpkg --search "*/$(gcc -print-multiarch)/$library" | cut -d : -f 1) "
    done <"$BATS_TEST_TMPDIR/libraries"
}

@test "the manifest and the manual name this version's image" {
    version=$("$BUILD/ckptd" --version)
    same_lines <(grep -ohP '\bckptd:\K\d+\.[\d.]+' "$DEPLOY/ckptd.yaml" "$LAB_TREE/docs/kubernetes.md" | sort -u) \
        <(echo "${version#ckptd }")
}

@test "the pod has the same capabilities as the service" {
    same_lines <(grep -oP '^AmbientCapabilities=\K.*' "$LAB_TREE/systemd/ckptd.service" | sed 's/CAP_//g') \
        <(grep -oP 'add: \[\KBPF[^]]*' "$DEPLOY/ckptd.yaml" | tr -d ,)
}
