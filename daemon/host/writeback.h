/*
 * The daemon's only way to start a write. It starts none whose failure PostgreSQL could miss. XFS
 * keeps every failure for the next fsync. ext4 does so only if the blocks are written already, so
 * new pages are left to the checkpointer, or else to the kernel. All of this can block.
 */
#pragma once

#include "directory.h"

/* Of a file. It is empty if `end` is zero. */
struct range {
    uint64_t offset, end;
};

struct writeback {
    struct range left; /* covers the new pages, and their neighbours */
    uint64_t new_bytes;
    bool has_failed; /* the error is the write's own, and not one from looking */
};

/* Starts writeback of the range and does not wait for it. It adds to `writeback`. */
int writeback_start(const struct directory *dir, int fd, struct range range,
                    struct writeback *writeback);
