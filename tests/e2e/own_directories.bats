#!/usr/bin/env bats
# The daemon's locks and sockets, when they are deleted or another daemon wants them.

load ../helpers

setup() {
    open_pretended_cluster
    sed "s|$LAB/run|&2|" "$LAB/ckptd.ini" >"$LAB/same-state.ini"
    sed "s|$LAB/state|&2|" "$LAB/ckptd.ini" >"$LAB/same-runtime.ini"
}

# second_is_refused TEXT NAME: a daemon with that configuration.
second_is_refused() {
    refused "$1" timeout 20 "$CKPTD" --config "$LAB/$2.ini"
}

has_said() {
    grep -qF -- "$1" "$LAB/ckptd.log"
}

modes() {
    (cd "$LAB" && stat --format='%a %G %n' run run/{ckptd.sock,pace.sock,lock} 2>/dev/null)
}

modes_are() {
    [[ $(modes) == "$1" ]]
}

# So that a test can act before the daemon notices.
daemon_freeze() {
    kill -s STOP "$(pid_of ckptd)"
    is_frozen() { ! grep -qv ') T ' "/proc/$(pid_of ckptd)"/task/*/stat; }
    wait_for 20 is_frozen
}

daemon_fails() {
    local result=0
    wait_for 30 has_exited "$(pid_of ckptd)"
    wait "$(pid_of ckptd)" || result=$?
    rm "$LAB/ckptd.pid"
    ((result == 1))
    has_said "stopping, since \"$1\" is lost"
    run -1 has_said Sanitizer
}

@test "a second daemon is refused either directory, even after the lock is deleted" {
    daemon_start
    second_is_refused "another ckptd is using \"$LAB/state\"; stop it, or choose another state_dir" \
        same-state
    second_is_refused "another ckptd is using \"$LAB/run\"" same-runtime

    rm "$LAB/state/state.lock"
    wait_for 20 has_said "state.lock was deleted"
    second_is_refused "choose another state_dir" same-state
    daemon_stop
}

@test "one directory may serve as both" {
    sed -i "s|$LAB/state|$LAB/run|" "$LAB/ckptd.ini"
    daemon_start
    second_is_refused "another ckptd" ckptd
    daemon_stop
}

@test "a runtime directory, lock or socket that is deleted is made anew" {
    daemon_start
    before=$(modes)
    for name in run/ckptd.sock run/pace.sock run/lock run; do
        mv "$LAB/$name" "$LAB/gone"
        rm -r "$LAB/gone"
        wait_for 20 modes_are "$before"
        wait_for 20 status_is '.protocol == 1'
        socat -u /dev/null "UNIX-CONNECT:$LAB/run/pace.sock,type=5"
    done
    for name in ckptd.sock pace.sock lock; do
        has_said "$LAB/run/$name has been deleted"
    done
    second_is_refused "another ckptd" same-runtime
    daemon_stop
    [[ $(ls "$LAB/run") == lock ]]
}

@test "a daemon that cannot make its runtime directory anew fails, and says why" {
    mkdir "$LAB/parent"
    ln -s parent/run "$LAB/run" # for ctl
    sed -i "s|$LAB/run|$LAB/parent/run|" "$LAB/ckptd.ini"
    daemon_start
    mv "$LAB/parent" "$LAB/gone"
    daemon_fails "$LAB/parent/run"
    has_said "cannot create runtime_dir"
}

@test "a daemon whose runtime directory another has taken leaves, and spares the other's sockets" {
    daemon_start
    daemon_freeze
    rm -r "$LAB/run"
    spawn second "$CKPTD" --config "$LAB/same-runtime.ini"
    wait_for 30 grep -q "is running" "$LAB/second.log"
    kill -s CONT "$(pid_of ckptd)"
    daemon_fails "$LAB/run"
    status_is '.protocol == 1'
    [[ -S $LAB/run/pace.sock ]]
}

@test "a second daemon does not take the sockets of one whose lock is deleted" {
    daemon_start
    daemon_freeze
    rm "$LAB/run/lock"
    run -1 timeout 20 "$CKPTD" --config "$LAB/same-runtime.ini"
    contains "$output" "another process listens on $LAB/run/pace.sock"
    kill -s CONT "$(pid_of ckptd)"
    status_is '.protocol == 1'
    daemon_stop
}

@test "the sockets are made anew while state_dir hangs" {
    CKPTD=$BUILD/ckptd daemon_start
    trace "$(pid_of ckptd)" --trace-path="$LAB/state/state.lock" --inject=%%stat:delay_enter=600s
    wait_for 20 grep -q state.lock "$LAB/trace"
    mv "$LAB/run" "$LAB/gone"
    wait_for 20 status_is '.protocol == 1'
    reap strace KILL
    daemon_stop
}
