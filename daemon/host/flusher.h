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
    uint64_t period_usec; /* at which it looks for such files */
    struct dirty_memory machine;
    uint64_t limit_bytes; /* the most that the machine lets be dirty */
};

struct flusher system_flusher(void);

/* `cgroup` is a directory. Has it, or one above it, a memory limit? */
bool cgroup_limits_memory(const char *cgroup);

/* The result is empty if none has. */
struct dirty_memory cgroup_dirty_memory(const char *cgroup, struct dirty_memory machine);

/* What may yet be dirtied before the threshold is near. */
static inline uint64_t dirty_room_bytes(struct dirty_memory memory)
{
    uint64_t near = memory.threshold ? memory.threshold / 4 * 3 : UINT64_C(1) << 40;

    return near > memory.dirty ? near - memory.dirty : 0;
}
