/*
 * All of the daemon's state. Only the event loop touches it, apart from what it lends to a job.
 *
 * A cluster has roots: its data directory, its pg_wal and its tablespaces. Each root lies on a
 * volume, and that on a device. Either may be shared. Each device has a controller and a worker.
 *
 * A cluster under a cgroup's limit has a device to itself, on the same volumes as the others'. Each
 * controller pays for everybody's traffic, so together they still keep to what the disk takes.
 */
#pragma once

#include <sys/queue.h>
#include <systemd/sd-event.h>

#include "core/control/arbiter.h"
#include "core/estimate/change_detector.h"
#include "core/measure/meter.h"
#include "core/policy/policy.h"
#include "core/verdict/stall.h"
#include "daemon/config/config.h"
#include "daemon/host/pg_control.h"
#include "daemon/host/pool.h"
#include "daemon/host/probes.h"
#include "daemon/host/scan.h"
#include "daemon/host/selftest.h"
#include "daemon/host/sysfs.h"
#include "daemon/host/volume.h"
#include "daemon/inventory/layout.h"
#include "daemon/state/capacity.h"
#include "daemon/state/history.h"
#include "protocol/pace.h"

struct watch {
    LIST_ENTRY(watch) link;
    unsigned references;     /* the manager's, and one for each use in a job */
    struct cluster *cluster; /* NULL once it is no longer watched */
    struct device *device;
    struct volume *volume;
    struct directory dir; /* never changes */

    uint64_t read_usec; /* when its counters last were */
    struct meter writeback, flushes;
    struct histogram flush_histogram;
    struct work dirty;
    struct work left; /* of that, the new pages that nobody can drain */
    uint64_t writeback_bytes, lost_bytes;
    struct tally flushes_seen; /* by the device's controller */
    int error;                 /* from the last attempt to drain */
    bool is_due_in_full;       /* a policy wants all of it written back at once */

    struct watch_counters ticked;          /* of pg_wal, at the last tick */
    uint64_t running_flush_usec;           /* the age of a slow one then */
    struct histogram checkpointed_flushes; /* when the last checkpoint was recorded */
    uint64_t polled_usec;                  /* when the read of pg_control began, while one runs */

    struct scan pass; /* a job's, while one runs */
    struct {
        uint64_t unknown_since_usec; /* pages dirtied before then may be in no map; or zero */
        uint64_t unmapped_bytes;     /* of those, what a full map had no room for */
        uint64_t swept_usec;         /* a pass that began then has left only new pages */
        char *problem;               /* a directory that could not be listed */
        bool active;
        bool finds_plenty; /* as much as the controller allows */
        uint64_t began_usec, next_usec;
        double found_cost, previous_cost;
        uint64_t changed_bytes;
    } blind;
};

/* Whoever has lately dirtied the most on a device, outside the watched clusters. */
struct stranger {
    char name[PROCESS_NAME_BYTES];
    double dirty_bytes;
    bool is_written; /* that accounts for the last tick's writes of unwatched files */
};

#define DEVICE_NAME_BYTES (DISK_NAME_BYTES + MAX_NAME_BYTES)

struct device {
    LIST_ENTRY(device) link;
    struct manager *manager;
    struct volumes volumes;
    char name[DEVICE_NAME_BYTES];
    char *identity; /* of its first volume's base */

    dev_t limited_disk; /* zero unless it is one cluster's, which has a limit there */
    int usage_fd;
    struct work usage; /* at the last step */

    struct controller controller;
    struct backlog backlog;
    struct arbiter arbiter;
    struct pool *worker;
    enum limit limit;
    enum demand demand;
    uint64_t stored_revision; /* the estimator's */
    bool scan_turn;
    uint64_t stepped_usec, next_audit_usec, next_idle_listing_usec;
    size_t next_audit_file;

    uint32_t in_flight;
    struct meter reads, writes, drained;
    struct work drained_lately;
    uint64_t unseen_bytes; /* that checkpointers have claimed to write */
    uint64_t oldest_read_usec, oldest_write_usec;

    /* What follows only explains, and steers nothing. */
    struct {
        struct tally completed;
        uint64_t served;
        struct work traffic;
        uint64_t frozen_usec;
    } lately;                        /* since the last tick */
    struct work dirty, ticked_dirty; /* whether it is drained or not */
    struct {
        double iops, bytes_per_second, load;
    } wanted;   /* what it has done, and the growth of what it has yet to do */
    double use; /* the share of its time */
    struct stranger stranger;
    struct change_detector detector;
    bool is_in_trace;
};

/* A cluster's checkpointer, if its module is attached. */
struct checkpointer {
    sd_event_source *source;   /* NULL if absent */
    struct pace_report report; /* zero until the first */
    uint64_t reported_usec;
    struct policy_memory memory;
    struct advice advice; /* the answer to the report */
    pid_t pid;
    bool is_deaf; /* it has not read its flush requests; until its next report */
    uint64_t grants, waits;
    uint64_t messages, counted_usec; /* since then */
};

struct checkpoints {
    struct pg_control control; /* as it first showed the latest */
    bool is_awaited;           /* the module was attached then, and so may yet send its summary */
    struct policy_list awaited_policy;
    uint64_t redo_lsn; /* of the latest that needs no record any more */
    uint64_t counts[PACE_CAUSES], delay_usec;
    json_t *last;
    uint64_t rationed_usec; /* its ration of records is used up until then */
    uint64_t since_usec;    /* when the last one was recorded */
};

struct period {
    struct histogram flushes;
    uint64_t usec, slow_usec;
    uint64_t longest_usec, dirty_bytes; /* the most */
};

struct commits {
    struct stall_finder finder;
    char device[DEVICE_NAME_BYTES];
    struct tally stalls[VERDICTS];
    uint64_t slow_usec, throttled_usec, latest_usec;
    struct period current, previous; /* each becomes a point of the timeline */
    uint64_t drained_bytes;          /* at the last point */
};

#define SLOW_FSYNCS 100

struct slow_fsync {
    char *path; /* NULL if the slot is free */
    uint64_t usec, time_usec;
};

struct cluster {
    TAILQ_ENTRY(cluster) link;
    struct manager *manager;
    char name[MAX_NAME_BYTES];
    bool configured;
    char *data_directory;
    struct file_id id;
    uid_t owner;
    char *problem;
    pid_t checkpointer_pid; /* zero if none is known to run */

    unsigned configured_policies;
    unsigned policies;          /* none while it is paused */
    uint64_t paused_until_usec; /* since 1970, or zero */
    bool pace_fast_checkpoints;
    uint64_t drained_bytes;
    uint64_t active_usec; /* when the probes last saw more than a trickle */
    struct checkpointer checkpointer;
    struct pace_loss loss; /* the latest */
    uint64_t lost_usec;    /* or zero */

    struct checkpoints checkpoints;
    struct commits commits;
    struct slow_fsync slow_fsyncs[SLOW_FSYNCS];
};

/* The daemon's hold on one of its own directories. */
struct tenure {
    int lock_fd;
    bool is_being_checked;
    unsigned failures; /* in a row, to get it back */
};

struct manager {
    sd_event *event;
    pid_t pid;
    const char *config_path;
    struct config config;
    char *reload_error;

    struct probes *probes; /* NULL if they are off */
    char *probes_reason;   /* why they are off, or untested */
    enum proof proofs[SIGNALS];
    bool ext4_timer_works;
    struct dirty_set dirty;
    uint64_t surveyed_usec, next_survey_usec, statistics_usec, pruned_usec;
    bool flusher_is_near;
    uint64_t system_dirty_bytes; /* read only while a map has overflowed */

    struct state_file *store, *pauses, *names, *halts, *halts_copy;
    struct history *history;
    struct pool *poller; /* of the control files, and of the daemon's own */
    uint64_t ticked_usec, trimmed_usec;

    TAILQ_HEAD(, cluster) clusters;
    LIST_HEAD(, watch) watches;
    LIST_HEAD(, device) devices;

    struct discovery *discovery;
    char *discovery_problem;

    sd_event_source *timer;
    struct tenure runtime_tenure, state_tenure;
    struct pace_socket *pace_socket;
    struct api_socket *api_socket;
};

/* Takes over `config`. Returns zero if it was told to stop. Errors are logged. */
int manager_run(const char *config_path, struct config *config, bool verbose);

/* Returns NULL, or why the old settings stay. */
const char *manager_reload(struct manager *manager);

/* Something suggests that a cluster has started. */
void manager_discover_soon(struct manager *manager);

/* A checkpointer is waiting on the drain. */
void manager_step_soon(struct manager *manager);
