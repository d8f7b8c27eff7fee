/*
 * A watch is one directory of a cluster's that the daemon follows: its data directory, its pg_wal
 * or a tablespace. It lies on a volume, and that on a device. Either may be shared.
 */
#pragma once

#include <sys/queue.h>

#include "daemon/host/directory.h"

struct watch {
    LIST_ENTRY(watch) of_cluster, on_device;
    struct directory dir;    /* never changes, so a job may read it */
    struct cluster *cluster; /* NULL once it has been dropped */
    struct device *device;
    struct volume *volume;
    bool has_write_error; /* its filesystem has, and is left alone */
    unsigned jobs;        /* that use it; a dropped one is freed once there is none */
    uint64_t polled_usec; /* when the read of pg_control began, while one runs */

    /* The layers above hang their own state here. */
    struct activity *activity;
    struct watch_drain *drain;
};

LIST_HEAD(watches, watch);

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare */
#define FOR_EACH_IN(type, name, first, next) for (struct type *name = (first); name; name = (next))
#define FOR_EACH_WATCH_OF(name, cluster)                                                           \
    FOR_EACH_IN(watch, name, LIST_FIRST(&(cluster)->watches), LIST_NEXT(name, of_cluster))
#define FOR_EACH_WATCH_ON(name, device)                                                            \
    FOR_EACH_IN(watch, name, LIST_FIRST(&(device)->watches), LIST_NEXT(name, on_device))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline struct watch *watch_hold(struct watch *watch)
{
    watch->jobs++;
    return watch;
}

static inline void watch_release(struct watch *watch)
{
    watch->jobs--;
}
