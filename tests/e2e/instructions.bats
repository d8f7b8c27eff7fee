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
    for path in on_dirty{,_page}" "{"mark_blocks mark_chunk",note_stranger} \
        on{,_named}_queue" "{"clear_blocks clear_chunk",continues_stream} \
        on_{request,bio}_done" complete_bio restore_blocks restore_chunk" on_ext4_sync \
        before_{fdatasync,pwrite64} {on_ext4_synced,after_fdatasync,on_switch}" record_flush" on_xfs_call \
        on_ext4_{mapped,removal,attempt,written}; do
        read -r -a functions <<<"$path"
        holds "$(instructions "${functions[@]}") < 300"
    done
}
