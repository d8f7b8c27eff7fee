/* What will make the kernel's flusher write: the age of a file, or the amount of dirty memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Of the machine or of a cgroup, in bytes. A threshold of zero is not known. */
struct dirty_memory {
    uint64_t dirty;
    uint64_t threshold; /* at which the flusher starts on files of any age */
    uint64_t available; /* free, or page cache; the threshold is a share of it */
};

struct flusher {
    uint64_t expiry_usec; /* the age of a dirty file, and at least a second; or NO_DEADLINE */
    struct dirty_memory machine;
    uint64_t limit_bytes; /* the most that the machine lets be dirty */
};

struct flusher system_flusher(void);

/* `cgroup` is a directory. The result is empty unless it, or one above it, has a memory limit. */
struct dirty_memory cgroup_dirty_memory(const char *cgroup, struct dirty_memory machine);

static inline bool is_near_threshold(struct dirty_memory memory)
{
    return memory.threshold > 0 && memory.dirty > memory.threshold / 4 * 3;
}
