#!/usr/bin/env bats
# The probes that run for every page, request or flush, measured without loading them.

load ../helpers

# instructions FUNCTION...: all that they hold, which is more than any one run of each executes.
instructions() {
    readelf --syms --wide "$BUILD/bpf/probes.bpf.o" 2>/dev/null | awk -v names=" $* " -v wanted=$# '
        $4 == "FUNC" && index(names, " " $8 " ") { sum += $3 / 8; found++ }
        END { print found == wanted ? sum : "" }'
}

@test "each hot probe is under 300 instructions, with one turn of its loop" {
    for path in "on_dirty mark_chunk" "on_dirty note_stranger" "on_queue clear_chunk" \
        "on_queue continues_stream" "on_request_done complete_next restore_chunk" \
        "on_bio_done restore_chunk" on_ext4_sync on_ext4_synced on_enter on_return on_ext4_mapped \
        on_ext4_removal on_ext4_attempt on_ext4_written; do
        read -r -a functions <<<"$path"
        holds "$(instructions "${functions[@]}") < 300"
    done
}
