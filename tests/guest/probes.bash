# shellcheck shell=bash
# A pretended cluster on the emulated disk, with the probes on it.

setup() {
    lab_open
}

# watch FILESYSTEM POLICY [--faults]
watch() {
    disk_create 320 "$1" "${@:3}"
    pretend_cluster "$LAB/mnt/data"
    daemon_configure "probes = on" "policy = $2"
    daemon_start
}

dirty_bytes_near() {
    within 10 "$(status '.clusters[0].dirty_bytes')" "$1" 2>/dev/null
}
