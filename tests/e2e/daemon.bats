#!/usr/bin/env bats
# Starting, reloading, ckptd.sock and ckptctl.

load ../helpers

setup() {
    open_pretended_cluster
}

ask() {
    socat -t 20 - "UNIX-CONNECT:$LAB/run/ckptd.sock"
}

as_nobody() {
    cp "$1" "$LAB/program"
    setpriv --reuid=nobody --regid=nogroup --clear-groups "$LAB/program" "${@:2}"
}

@test "the shipped configuration is valid, shows the defaults, and the docs have every key" {
    "$CKPTD" --check-config --config "$LAB_TREE/conf/ckptd.ini"
    sed -E '/^#\[cluster/,$d; s/^#([a-z_]+ = )/\1/' "$LAB_TREE/conf/ckptd.ini" >"$LAB/shown.ini"
    same_lines <("$CKPTD" --dump-config --config /dev/null | sort) <(grep -E '^[a-z[]' "$LAB/shown.ini" | sort)
    keys=$("$CKPTD" --dump-config --config "$LAB/ckptd.ini" | grep -oE '^[a-z_]+')
    for key in $keys; do
        grep -q "^| \`$key\`" "$LAB_TREE/docs/configuration.md"
    done
}

@test "a bad setting is refused with file, line and cause" {
    daemon_configure "polcy = observe"
    refused "$LAB/ckptd.ini:4: unknown key \"polcy\"" "$CKPTD" --config "$LAB/ckptd.ini"
    refused "$LAB/ckptd.ini:4: " "$CKPTD" --check-config --config "$LAB/ckptd.ini"
    refused "name a readable file" "$CKPTD" --config "$LAB/none.ini"
    refused "Is a directory" "$CKPTD" --config "$LAB"
}

@test "a missing directory gets one message that says what to do" {
    rm -r "$PGDATA"
    refused "ckptd.ini:6: data_directory \"$PGDATA\": No such file or directory; use the path" \
        "$CKPTD" --check-config --config "$LAB/ckptd.ini"

    mkdir "$PGDATA"
    sed -i "s|$LAB/run|$LAB/no/run|" "$LAB/ckptd.ini"
    refused "ckptd.ini:2: runtime_dir \"$LAB/no/run\": No such file or directory; create it" \
        "$CKPTD" --check-config --config "$LAB/ckptd.ini"
}

@test "a missing data directory stops neither a start nor a reload, and is watched once it is back" {
    need_block_device
    printf '%s\n' "[cluster replica]" "data_directory = $LAB/replica" >>"$LAB/ckptd.ini"
    daemon_start
    status_is ".alerts | map(.message) ==
        [\"cluster \\\"replica\\\": cannot watch $LAB/replica: No such file or directory\"]"
    status_is '.clusters | map(.directories != []) == [true, false]'

    echo "policy = observe" >>"$LAB/ckptd.ini"
    ctl reload
    status_is '.clusters[1].policy == "observe"'

    pretend_cluster "$LAB/replica"
    wait_for 30 status_is '.alerts == [] and (.clusters | all(.directories != []))'
    daemon_stop
}

@test "of two sections that name one directory, the second gets an alert and nothing else" {
    need_block_device
    ln -s data "$LAB/alias"
    printf '%s\n' "[cluster twin]" "data_directory = $LAB/alias" >>"$LAB/ckptd.ini"
    message="is also the data_directory of [cluster lab]; keep one"
    refused "$message" "$CKPTD" --check-config --config "$LAB/ckptd.ini"
    daemon_start
    [[ $(status '.alerts[].message') == "cluster \"twin\": $LAB/alias $message" ]]
    status_is '.clusters | map(.directories != []) == [true, false]'
    daemon_stop
}

@test "missing privileges get one message that says what to do" {
    mkdir "$LAB/run"
    refused "run ckptd as its service" as_nobody "$BUILD/ckptd" --config "$LAB/ckptd.ini"
    daemon_start
    refused "join the group ckptd" as_nobody "$BUILD/ckptctl" --socket "$LAB/run/ckptd.sock" status
}

@test "every thread of the daemon is under its seccomp filter, and it will not run without" {
    need_block_device
    CKPTD=$BUILD/ckptd daemon_start
    inherited=$(grep -oP '^Seccomp_filters:\s*\K.*' /proc/self/status)
    tasks=/proc/$(pid_of ckptd)/task
    threads_are() { [[ $(sort "$tasks"/*/comm | xargs) == "$*" ]]; }
    wait_for 20 threads_are capacity ckptd control discovery drain halts halts history names pauses
    [[ $(grep -hoP '^Seccomp_filters:\s*\K.*' "$tasks"/*/status | sort -u) == $((inherited + 1)) ]]
    daemon_stop

    refused "cannot load the seccomp filter" timeout 20 strace --output=/dev/null \
        --inject=seccomp,prctl:error=ENOSYS "$BUILD/ckptd" --config "$LAB/ckptd.ini"
}

@test "whatever the umask, no other user can change the daemon's files" {
    umask 0
    daemon_start
    mode=600
    ! getent group ckptd >/dev/null || mode=660
    [[ $(cd "$LAB" && stat --format=%a run run/{ckptd.sock,pace.sock,lock} state | xargs) == \
        "755 $mode 666 600 700" ]]
    daemon_stop
}

@test "ckptctl with no daemon says how to start one" {
    refused "systemctl start ckptd" ctl status
    daemon_start
    reap ckptd KILL
    refused "systemctl start ckptd" ctl status --json
    run -2 ctl stats
}

@test "a second daemon on the same sockets is refused, and the first lives on" {
    daemon_start
    refused "another ckptd" "$CKPTD" --config "$LAB/ckptd.ini"
    status_is '.protocol == 1'
    daemon_stop
    [[ ! -e $LAB/run/ckptd.sock && ! -e $LAB/run/pace.sock ]]
}

@test "status has the public fields, and says what is missing without probes" {
    need_block_device
    daemon_start
    status_is ".clusters == [.clusters[0] + {name: \"lab\", data_directory: \"$PGDATA\",
        policy: \"adaptive\", module: \"absent\", phase: \"unknown\", wal_flushes: null}]"
    status_is '.clusters[0].dirty_bytes >= 0 and (.devices[0] | has("capacity") and .name != "")'
    status_is '.probes | .state == "off" and (.signals | length > 0 and all(. == "missing"))'
    contains "$(ctl status)" "Missing"
    same_lines <(ctl status --json | jq -c '[paths] | map(.[0:3]) | unique') \
        <(echo '{"method":"status"}' | ask | jq -c '[paths] | map(.[0:3]) | unique')
    daemon_stop
}

@test "a reload takes new settings and clusters, and a failed one keeps the old" {
    daemon_start
    pretend_cluster "$LAB/second"
    printf '%s\n' "policy = observe" "[cluster two]" "data_directory = $PGDATA" >>"$LAB/ckptd.ini"
    kill -s HUP "$(pid_of ckptd)"
    good='.clusters | map([.name, .policy]) == [["lab", "observe"], ["two", "adaptive"]]'
    wait_for 20 status_is "$good"

    sed -i 's/observe/adaptive/; $a policy = fast' "$LAB/ckptd.ini"
    kill -s HUP "$(pid_of ckptd)"
    wait_for 20 status_is '.alerts | any(.message | test("reload failed: .*ckptd.ini:10: policy"))'
    status_is "$good"

    daemon_configure "probes = off"
    kill -s HUP "$(pid_of ckptd)"
    wait_for 20 status_is ".clusters | map(.data_directory) == [\"$PGDATA\"]"
    daemon_stop
}

@test "a data directory that is replaced is drained again" {
    need_block_device
    need_dirty_pages
    daemon_start
    mv "$PGDATA" "$LAB/old"
    pretend_cluster "$LAB/data"
    allocate "$PGDATA/base/5/1" 25
    is_drained() { dirty_pages "$PGDATA/base/5/1" 200 16 && status_is '.clusters[0].drained_bytes > 1e6'; }
    wait_for 60 is_drained
    daemon_stop
}

@test "a filesystem that cannot be paced is named, and left alone" {
    [[ $(stat --file-system --format=%T /dev/shm) == tmpfs ]] || skip "/dev/shm is no tmpfs"
    PGDATA=/dev/shm daemon_configure "probes = off"
    daemon_start
    status_is '.devices == [] and (.alerts[0].message | test("is on tmpfs"))'
    daemon_stop
}

@test "odd bytes in a name stay text, in JSON, on the terminal and in the log" {
    pretend_cluster "$LAB/"$'d\e[2J"\xe9'
    daemon_configure "probes = off"
    daemon_start
    [[ $(status '.clusters[0].data_directory') == "$LAB/"$'d\e[2J"\\xe9' ]]
    contains "$(ctl status)" 'd\x1b[2J"\xe9'
    ctl status --json >"$LAB/status"
    run -1 grep $'\e' "$LAB/ckptd.log" "$LAB/status"
    daemon_stop
}

@test "each request gets its answer in order, and a bad one an error" {
    daemon_start
    printf '%s\n%s\n%s\r\n%s' nonsense '{"method":"fly"}' '{"method":"status"}' '{"method":"status"}' |
        ask | json_is --slurp 'map(has("error")) == [true, true, false, false]'
    contains "$(printf '%04096d' 0 | ask)" "at most 4096 bytes"
    daemon_stop
}

@test "idle clients and one that never reads do not lock others out" {
    daemon_start
    spawn crowd python3 -c '
import socket, sys, time
crowd = [socket.socket(socket.AF_UNIX) for _ in range(200)]
for each in crowd:
    each.connect(sys.argv[1])
crowd[-1].send(b"{\"method\":\"status\"}\n" * 2000)
print("ready", flush=True)
time.sleep(600)' "$LAB/run/ckptd.sock"
    wait_for 30 grep -q ready "$LAB/crowd.log"
    status_is '.protocol == 1'
    (($(find "/proc/$(pid_of ckptd)/fd" -type l | wc -l) < 100))
    daemon_stop
}

@test "make install honours DESTDIR and PREFIX, keeps a configuration, and uninstall undoes it" {
    staged() {
        make --silent -C "$LAB_TREE" "$1" DESTDIR="$LAB/stage" PREFIX=/usr
    }
    staged install
    [[ -x $LAB/stage/usr/bin/ckptctl && -e $LAB/stage$("${PG_CONFIG:-pg_config}" --pkglibdir)/ckptd.so ]]
    grep -qx 'ExecStart=/usr/sbin/ckptd' "$LAB/stage/usr/lib/systemd/system/ckptd.service"
    contains "$("$LAB/stage/usr/sbin/ckptd" --help)" /etc/ckptd/ckptd.ini
    staged uninstall
    [[ -z $(find "$LAB/stage" -type f) ]]

    staged install
    echo "# mine" >>"$LAB/stage/etc/ckptd/ckptd.ini"
    staged install
    staged uninstall
    [[ $(find "$LAB/stage" -type f) == "$LAB/stage/etc/ckptd/ckptd.ini" ]]
}
