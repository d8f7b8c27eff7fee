# shellcheck shell=bash

setup_suite() {
    if [[ -z ${CKPTD_GUEST:-} ]]; then
        echo "These tests change the system that they run on. Use: tests/run guest" >&2
        return 1
    fi
    # Left on, the kernel's periodic flusher would write pages that a test is counting.
    echo 0 >/proc/sys/vm/dirty_writeback_centisecs
}
