/*
 * ckptd.so lets the ckptd daemon pace the checkpointer. This is all that its files ask of one
 * another, in the order in which to audit them. schedule.h has the margins, and server.h what
 * differs between PostgreSQL's versions.
 *
 * In a server that has the hook of contrib/, callbacks.c takes the place of hooks.c and of all that
 * rests on redirect.c. The Makefile lists those files.
 */
#pragma once

#include <sys/stat.h>

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "port/atomics.h"

#include "protocol/pace.h"
#include "protocol/waits.h"

/* module.c: the settings. */
extern bool ckptd_enabled, ckptd_sample_waits;
extern char *ckptd_socket;

/* hooks.c: the four calls that are intercepted, and what happens around each. */
void hooks_start(void); /* in the postmaster */
bool is_flush_hint(unsigned int flags);

/* bgwriter.c: it may skip those hints too, and may clean further ahead. */
void bgwriter_hook(void);

/* pacing.c: the one loop that waits, and all that ends a wait. */
int pacing_on_idle(void);                         /* the most milliseconds to sleep for */
int pacing_on_nap(int msec);                      /* the milliseconds to nap for instead */
bool pacing_before_flush(int fd, uint64_t bytes); /* false if it is to be left to the daemon */
bool pacing_before_sync(const struct stat *file); /* true if requests may have been absorbed */
void pacing_after_sync(void);                     /* only reads the clock; leaves errno alone */
bool pacing_has_time(void);                       /* it is idle, or may wait */
bool pacing_may_flush(void);                      /* or it is only behind its schedule */
bool pacing_report_now(void);                     /* false if nothing was sent */
uint64_t pacing_delay_usec(void);                 /* added to the latest checkpoint */

/* flush.c: starts the writeback that the daemon must not, and checks its outcome. */
bool flush_is_possible(void);
void flush_serve(const struct pace_flush *request); /* in the checkpointer */
void flush_await(int fd);         /* in a backend: until a flush of that file has its outcome */
void flush_rule_out_loss(int fd); /* after its own fsync: the same, if ext4 has logged meanwhile */

/* temp_files.c: a query fails sooner than read what a failed flush has left. */
void temp_files_hook(void); /* in the postmaster, whose children inherit that */
bool temp_files_are_accepted(void);
void temp_files_spoil(const char *path, int error);

/* wal_segments.c: makes them before a commit has to. */
bool wal_segments_make_one(void);   /* if one is due; only in place of a sleep */
int wal_segments_write_out(int fd); /* before its fsync; a failure stands for the fsync's */

/* losses.c: keeps a checkpoint from completing over pages that the kernel has discarded. */
void losses_panic(const char *path, int error);
bool losses_concern_us(const char *path); /* two majors may share a tablespace's directory */
bool is_only_a_hint(int fd, off_t offset, off_t bytes);
void losses_rule_out(dev_t device); /* after an fsync; asks the daemon only if ext4 has logged */
bool ext4_count_messages(dev_t device, uint64_t *count);

/* backends.c: two more calls that are intercepted in every process. */
void backends_hook(void); /* in the postmaster, whose children inherit that */
bool backends_are_hooked(void);

/* checkpoint.c: what PostgreSQL knows of the running checkpoint or restartpoint. It only reads. */
struct checkpoint {
    TimestampTz start;
    XLogRecPtr start_lsn;
};

/* Of its time or of its WAL, whichever runs out first. */
struct budget {
    double used;            /* the deadline is at 1 */
    uint64_t deadline_usec; /* from now */
    double elapsed;         /* PostgreSQL's own measure: the next checkpoint is due at 1 */
};

uint64_t checkpoint_elapsed_usec(const struct checkpoint *checkpoint);
uint64_t checkpoint_timeout_usec(void);
struct schedule;
struct budget checkpoint_budget(const struct checkpoint *checkpoint,
                                const struct schedule *schedule);
uint64_t checkpoint_kept_wal_bytes(const struct checkpoint *checkpoint); /* takes a lock */
uint32_t checkpoint_unwritten_buffers(void);                             /* looks at every buffer */

/* Points `checkpoint` at the running one. True if that is another than before. */
bool checkpoint_follow(struct checkpoint *checkpoint);

/* Could it be a shutdown or an end-of-recovery checkpoint, or a shutdown's restartpoint? */
bool checkpoint_may_be_critical(void);

/* Is something waiting for the checkpointer that it cannot attend to inside a hook? */
bool checkpointer_has_other_duty(void);

/* requests.c: why a checkpoint runs, and who wants it done at once. */
enum haste {
    HASTE_NONE,
    HASTE_OF_BACKUP,
    HASTE_OF_OTHERS /* or that cannot be ruled out */
};

void requests_watch_statements(void); /* in the postmaster, whose children inherit that */
bool requests_look(void);             /* true if no request is being served */
enum haste requests_running_haste(void);
enum haste requests_queued_haste(void); /* PostgreSQL hurries the running one for that too */
void requests_describe_finished(struct pace_summary *summary);

/* request_queue.c: what that is worked out from. Only the checkpointer changes the two counts. */
struct request_queue {
    int started, done;
    int flags; /* of the request that waits */
};

bool request_queue_find(void); /* in the checkpointer; false if it looks wrong */
struct request_queue request_queue_read(void);

/* shutdown.c: how a shutdown is noticed. Since 18, the checkpointer keeps that to itself. */
void shutdown_watch(void);      /* in a new process, before it sets its signal handlers */
bool shutdown_is_watched(void); /* false if a request could go unseen */
bool shutdown_is_requested(void);

/* shared.c: what the processes tell one another. Times are by monotonic_usec(). */
struct ckptd_shared {
    uint64_t started_usec;
    pg_atomic_uint64 deferred_until_usec, clean_until_usec;

    /* Of flush.c. The inode is zero when it is idle. */
    pg_atomic_uint64 flushing_inode, flushes_done, messages_before_flush;
    pg_atomic_uint32 flushes_temporary_file;

    pg_atomic_uint32 has_spoiled;
    char spoiled_path[PACE_PATH_BYTES];

    pg_atomic_uint32 asking_statements; /* that run now, and may ask for a checkpoint */
};

extern struct ckptd_shared *ckptd_shared;

void shared_request_memory(void);
void shared_find_memory(void);

/* summary.c: tells the daemon PostgreSQL's figures for each finished checkpoint. It never waits. */
void summary_tell(void); /* the latest, unless that has been done */
void summary_watch_shutdown(void);

/* connection.c: the socket. No call blocks for longer than it is told to. */
uint64_t monotonic_usec(void);
int connection_open(const char **cause); /* a new one, or -1; the rest are the checkpointer's */
bool connection_is_attached(void); /* it has been answered; until then, nothing waits for it */
bool connection_is_opening(void);  /* it has yet to be */
bool connection_has_flag(enum pace_lease_flag flag); /* in the latest answer */
struct pace_lease connection_advice(void); /* that answer while it holds, and then all zeros */

/* Each is false if nothing was sent. Only the first fills in the header, connects or logs. */
bool connection_send(struct pace_report *report);
bool connection_tell(const struct pace_summary *summary);

/*
 * True once the latest report is answered. A daemon that is late, gone or senseless is detached.
 * Flush requests that have come meanwhile are served.
 */
bool connection_receive(struct pace_lease *lease, int timeout_msec);

/* What the daemon has sent so far. No flush request is served. */
void connection_take_waiting(void);

/* To the latest report. A daemon that has not answered by that time is detached. */
void connection_await_answer(uint64_t limit_usec);

/* As poll() on `fd`, and meanwhile takes what the daemon sends. */
int connection_poll_beside(int fd, int timeout_msec);

/* Has the daemon said, within the last second, that its sweep makes flush hints needless? */
bool deferral_holds(void);

/* While it does: the time for which the buffers that will be evicted are to be written now. */
uint64_t clean_ahead_usec(void);

/* sampler.c: a background worker. It and the next two only explain, and change nothing. */
void sampler_register(void);

/* waits.c: what it samples. */
bool waits_sample(uint64_t interval_usec, uint64_t target_usec); /* true if any session is busy */
bool waits_have_stuck(void);
void waits_take(struct waits_report *report); /* all since the last time */

/* documents.c: what it fetches for the SQL views. */
size_t documents_shared_bytes(void);
void documents_find_memory(void);
void documents_serve(void);
unsigned documents_take_wanted(void);
bool documents_are_awaited(void);
void documents_store(enum document kind, const char *json, size_t bytes);

/* start.c: how the module gets into the checkpointer. On an unknown major, passive.c instead. */
void module_start(void);

/* wait_events.c: does this server number them as the headers did? If not, it logs that. */
bool wait_events_are_as_expected(void);

/* redirect.c: how the server's calls to the C library are intercepted, in this process only. */
struct redirection {
    const char *symbol;
    void *target;
};

/* Installs all of them, or none. Calls made by this module are not affected. */
bool redirect_imports(const struct redirection *redirections, size_t count);
