#!/usr/bin/env bats
# A seeded run of each fuzzer in tests/fuzz. FUZZ_SEED picks another; FUZZ_SCALE makes it longer.

load ../helpers

setup_file() {
    make --silent -C "$LAB_TREE" fuzzers
}

setup() {
    lab_open
    mkdir "$LAB/corpus"
    cd "$LAB/corpus" || return
}

# fuzz TARGET RUNS MAX_BYTES: starts from the files in the current directory.
fuzz() {
    local runs=$(($2 * ${FUZZ_SCALE:-1}))
    TMPDIR=${LAB_SCRATCH:-$LAB} "$BUILD/fuzz/fuzz_$1" -seed="${FUZZ_SEED:-1}" -runs="$runs" \
        -max_len="$3" -timeout=60 -close_fd_mask=2 -artifact_prefix="$BUILD/fuzz/$1-" \
        "$LAB/corpus" 2>"$LAB/fuzzer" || fail "$(tail -n 40 "$LAB/fuzzer")"
    grep "^#$runs.*DONE" "$LAB/fuzzer" | sed 's/^/# /' >&3
    grep -q "^Done $runs runs" "$LAB/fuzzer"
}

@test "fuzzing ckptd.ini" {
    sed -E '/^# /d; s/^#//' "$LAB_TREE/conf/ckptd.ini" >shipped
    printf '\xef\xbb\xbf[Cluster "a b"] ; c\r\nData_Directory: "/a ""#"""\r\n' >saved
    printf '[daemon]\npolicy = write-ramp, fsync-ratio\nmax_rate = 64 MB/s\n' >units
    fuzz config 100000 2000
}

@test "fuzzing capacity.json" {
    LAB_SCRATCH=$(mktemp -d /dev/shm/ckptd-lab.XXXXXX) # where its fsyncs cost nothing
    cp "$LAB_TREE"/tests/data/capacity-*.json .
    jq '.devices[] |= (.seek_seconds = 1e-9 | .bytes_per_second = 1e13 | .cache_bytes = 1e13)' \
        capacity-format-1.json >fastest
    jq '.devices[] |= (.seek_seconds = 10 | .bytes_per_second = 1e3 | .small_request_bytes = 1)' \
        capacity-format-1.json >slowest
    printf '[%.0s' {1..4000} >nested
    fuzz store 10000 5000
}

@test "fuzzing ckptd.sock" {
    LAB_SCRATCH=$(mktemp -d /dev/shm/ckptd-lab.XXXXXX)
    printf 'a{"method":"status"}\n{"method":"\\u00e9","a":[1.5e3,null]}\r\n{}' >requests
    printf 'a{"method":"history","cluster":"fuzz","limit":5,"since_usec":1,"before_id":9}\n' >query
    printf 'a{"method":"%s"}\n' files reload clear pause pauses resume subscribe >methods
    printf 'a{"method":"pause","cluster":"fuzz","duration_usec":5}\n{"method":"trace"}\n' >pause
    printf '\0%s' '{"method":"status"}' >bytewise
    printf 'a%04095d\n%04096d\n{}\n' 0 0 >long
    printf '[%.0s' {1..4000} >nested
    fuzz api 4000 9000
}

@test "fuzzing pace.sock" {
    need_block_device
    python3 -c '
import struct
def report(question, phase):
    return struct.pack("=x6xHIBBxBHHHxxII11Q", 15, 1, question, phase, 1, 5000, 4000, 9000, 2, 9,
                       10**7, 10**7, 0, 0, 2 * 10**6, 10, 32, 2**18, 0, 1, 10**9)
for policies in 0, 1, 2, 4, 8, 16, 32, 255:
    with open(str(policies), "wb") as seed:
        seed.write(bytes([policies]) + report(1, 1) + report(2, 2) * 2 + report(0, 0))
with open("summary", "wb") as seed:
    seed.write(struct.pack("=BB6xH7Q6I", 1, 8, 4, *range(1, 14)))'
    fuzz pace 10000 1000
}

@test "fuzzing the history" {
    LAB_SCRATCH=$(mktemp -d /dev/shm/ckptd-lab.XXXXXX)
    cp "$LAB_TREE"/tests/data/history-format-*/* .
    fuzz history 20000 5000
}
