/* The daemon's side of bpf/. A NULL `struct probes` is allowed where it says so. */
#pragma once

#include <sys/types.h>

#include "core/measure/backlog.h"
#include "core/measure/histogram.h"
#include "processes.h"
#include "sysfs.h"

struct probes;

/* Returns NULL, or a new string that says why they cannot be loaded and what to do about it. */
char *probes_open(bool verbose, struct probes **out);

/* These seven do nothing without probes. */
void probes_close(struct probes *probes);
int probes_watch_ext4(struct probes *probes); /* which may be a module that is loaded late */
int probes_watch_directory(struct probes *probes, struct file_id watch, bool is_wal);
void probes_unwatch_directory(struct probes *probes, struct file_id watch);
int probes_watch_disk(struct probes *probes, dev_t disk);
void probes_unwatch_disk(struct probes *probes, dev_t disk);
void probes_replace_checkpointer(struct probes *probes, pid_t old,
                                 pid_t fresh); /* either may be 0 */

enum signal {
    SIGNAL_DIRTY_PAGES,
    SIGNAL_WRITEBACK,
    SIGNAL_DEVICE_WRITES,
    SIGNAL_DEVICE_READS,
    SIGNAL_DATA_FSYNCS, /* pacing can do without this one and the next */
    SIGNAL_WAL_FLUSHES,
    SIGNALS
};

enum proof {
    PROOF_MISSING,
    PROOF_UNTESTED,
    PROOF_FIRED
};

/* What the self-test has shown. Without probes every signal is missing. */
enum proof probes_proof(const struct probes *probes, enum signal signal);

/* The ways to time flushes, from the best. The first serves only ext4. */
enum flush_timer {
    TIMER_NONE,
    TIMER_EXT4,
    TIMER_ENTRY_POINTS,
    TIMER_SCHEDULER,
    TIMERS
};

/* Uses the first that works here, from that one on. */
int probes_time_flushes(struct probes *probes, enum flush_timer best);

/* NULL if there are no probes, or none is in use. */
const char *probes_timer_name(const struct probes *probes);

struct watch_counters {
    struct tally writeback, flushes;
    uint64_t lost_bytes; /* dirtied while a map was full */
    uint64_t throttled_usec;
    struct histogram flush_histogram;
};

struct watch_counters probes_read_watch(struct probes *probes, struct file_id watch);

/* Fills in all but `served` and `in_flight`. */
void probes_read_disk(struct probes *probes, dev_t disk, struct disk_counters *counters);

void probes_read_disk_histograms(struct probes *probes, dev_t disk, struct histogram *reads,
                                 struct histogram *writes);

struct dirty_set {
    struct dirty_file *files; /* in order of their ids */
    size_t file_count;
    struct dirty_chunk *chunks;
};

struct dirty_set probes_read_dirty(struct probes *probes);
void dirty_set_free(struct dirty_set *set);

/* Clears out the entries of files that have long been clean. This reads a large map. */
void probes_prune_files(struct probes *probes, const struct dirty_set *dirty);

/* Blocks that ext4 has yet to allocate are marked apart from the rest. */
enum marks {
    MARKS_ALLOCATED,
    MARKS_NEW
};

/* These three may be called from any thread. */
void probes_forget_chunks(struct probes *probes, struct file_id file, enum marks marks,
                          const uint32_t *chunks, size_t count);
void probes_forget_file(struct probes *probes, struct file_id file, uint32_t generation);

/* Has ext4 emptied that file, with no close() since? False without probes. */
bool probes_saw_emptied(struct probes *probes, struct file_id file);

struct io_in_flight {
    dev_t disk;
    struct file_id watch; /* zero unless it is a watched file's writeback */
    bool is_write;
    uint32_t bytes;
    uint64_t age_usec;
};

/* `visit` returns false for one whose completion must have been missed, to have it dropped. */
void probes_visit_in_flight(struct probes *probes,
                            bool (*visit)(const struct io_in_flight *io, void *context),
                            void *context);

/* The four below return a new array. The last three also empty their maps, and the last two need no
 * probes. */

struct running_flush {
    struct file_id watch;
    uint64_t age_usec;
};

struct running_flush *probes_read_flushes(struct probes *probes, size_t *count);

enum deed {
    DEED_READ,
    DEED_WRITE,
    DEED_DIRTY /* a file that is no watched cluster's */
};

struct sender {
    dev_t disk;
    pid_t process;
    char name[PROCESS_NAME_BYTES]; /* of its thread */
    enum deed deed;
    struct file_id watch; /* zero unless it has written back a watched file */
    struct work work;
};

struct sender *probes_take_senders(struct probes *probes, size_t *count);

struct file_event {
    struct dirty_file file; /* only which it is */
    uint64_t usec;          /* an fsync's length, or a loss's time by the monotonic clock */
    int error;              /* a loss's */
};

struct file_event *probes_take_fsyncs(struct probes *probes, size_t *count);

/* It makes no system call unless there are some. */
struct file_event *probes_take_losses(struct probes *probes, size_t *count);
