# shellcheck shell=bash
# A ckptd that watches $PGDATA and nothing else, with its sockets in $LAB/run.

# daemon_configure [LINE...]: the lines go in [daemon].
daemon_configure() {
    printf '%s\n' "[daemon]" "runtime_dir = $LAB/run" "state_dir = $LAB/state" "$@" \
        "[cluster lab]" "data_directory = $PGDATA" >"$LAB/ckptd.ini"
}

ctl() {
    "${CKPTCTL:-$BUILD/ckptctl}" --socket "$LAB/run/ckptd.sock" "$@"
}

# status FILTER: applies a jq filter to the daemon's status.
status() {
    ctl status --json | jq --raw-output "$1"
}

status_is() {
    [[ $(status "$1" 2>/dev/null) == true ]]
}

# daemon_start [WRAPPER...]
# shellcheck disable=SC2120 # most callers have none
daemon_start() {
    spawn ckptd "$@" "${CKPTD:-$BUILD/ckptd}" --config "$LAB/ckptd.ini"
    wait_for 60 status_is '.clusters | length > 0' || fail "$(cat "$LAB/ckptd.log")"
}
