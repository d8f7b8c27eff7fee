/* A process's cgroup v2, its limit on writes from io.max, and what has been counted against that.
 */
#pragma once

#include <sys/types.h>

#include "core/estimate/estimator.h"

#define CGROUP_PATH_BYTES 512

/* Empty if the daemon cannot see it. */
void cgroup_of(pid_t pid, char directory[CGROUP_PATH_BYTES]);

/* Cuts it to its parent. False if that is the root, which has no limits. */
bool cgroup_go_up(char *directory);

struct io_limit {
    dev_t disk; /* that it is set on; zero if there is none */
    struct capacity writes;
    char directory[CGROUP_PATH_BYTES];
    ino_t inode; /* a restart of the service makes the cgroup anew, at the same path */
};

/* The tightest that the cgroup, or one above it, has on the disk or on one below it. */
struct io_limit io_limit_of(const char *cgroup, dev_t disk);

bool io_limits_equal(const struct io_limit *a, const struct io_limit *b);

/* Returns a descriptor for io_usage_read(). */
int io_usage_open(const struct io_limit *limit);

/* The cgroup's writes to that disk so far. */
struct work io_usage_read(int fd, dev_t disk);

/* The number after "KEY=" in that disk's line of io.max or io.stat. Zero if none, or "max". */
uint64_t cgroup_io_value(const char *text, dev_t disk, const char *key);
