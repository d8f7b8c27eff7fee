#include "selftest.h"

#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"
#include "directory.h"
#include "log.h"
#include "probes_private.h"

#define SCRATCH_NAME "selftest"

/* No smaller than any page or sector. */
#define SCRATCH_BYTES 65536

/* The kernel's flusher could get to the page first, once. */
#define ATTEMPTS 3

const char *signal_name(enum signal signal)
{
    static const char *const names[SIGNALS] = {"dirty_pages",  "writeback",   "device_writes",
                                               "device_reads", "data_fsyncs", "wal_flushes"};
    return names[signal];
}

static bool is_marked(struct probes *probes)
{
    CLEANUP(dirty_set_free) struct dirty_set set = probes_read_dirty(probes);
    return set.file_count == 1 && strcmp(set.files[0].path, SCRATCH_NAME) == 0 &&
           set.files[0].chunks[0].index == 0 && (set.files[0].chunks[0].blocks & 1);
}

/* One of the timers counts a flush only once its thread sleeps again. */
static int flush(int (*call)(int), int fd)
{
    return call(fd) < 0 ? -1 : usleep(1000);
}

/* The file is the daemon's own, and the only one that it ever writes to or syncs. */
static int exercise(struct probes *probes, const struct directory *dir, int fd, bool fired[SIGNALS])
{
    CLEANUP(free_memory) char *buffer = must(aligned_alloc(SCRATCH_BYTES, SCRATCH_BYTES));
    struct disk_counters disk;

    memset(buffer, 'c', SCRATCH_BYTES);
    int r = probes_watch_directory(probes, dir->id, false);
    if (r < 0)
        return r;
    errno = ENOSPC;
    if (pwrite(fd, buffer, SCRATCH_BYTES, 0) != SCRATCH_BYTES)
        return -errno;
    fired[SIGNAL_DIRTY_PAGES] |= is_marked(probes);

    if (flush(fsync, fd) < 0)
        return -errno;
    struct watch_counters counters = probes_read_watch(probes, dir->id);
    fired[SIGNAL_WRITEBACK] |= counters.writeback.bytes == SCRATCH_BYTES && !is_marked(probes);
    fired[SIGNAL_DATA_FSYNCS] |= counters.flushes.count == 1;

    r = probes_watch_directory(probes, dir->id, true);
    if (r < 0)
        return r;
    if (flush(fdatasync, fd) < 0)
        return -errno;
    fired[SIGNAL_WAL_FLUSHES] |= probes_read_watch(probes, dir->id).flushes.count == 1;

    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    if (pread(fd, buffer, SCRATCH_BYTES, 0) < 0)
        return -errno;
    probes_read_disk(probes, dir->disk, &disk);
    fired[SIGNAL_DEVICE_WRITES] |= disk.writes.bytes >= SCRATCH_BYTES;
    fired[SIGNAL_DEVICE_READS] |= disk.reads.bytes > 0;
    return 0;
}

static int test_in(struct probes *probes, const struct directory *dir, bool fired[SIGNALS])
{
    CLEANUP(free_memory) char *path = format_message("%s/" SCRATCH_NAME, dir->path);

    unlink(path);
    CLEANUP(close_fd) int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;

    int r = probes_watch_disk(probes, dir->disk);
    for (int i = 0; r == 0 && i < ATTEMPTS && memchr(fired, false, SIGNALS); i++)
        r = exercise(probes, dir, fd, fired);
    probes_unwatch_disk(probes, dir->disk);
    probes_unwatch_directory(probes, dir->id);
    unlink(path);
    return r;
}

/* Tries the timers from that one on, until one has fired. */
static int test_timers(struct probes *probes, const struct directory *dir, enum flush_timer best,
                       bool fired[SIGNALS])
{
    for (;;) {
        fired[SIGNAL_DATA_FSYNCS] = fired[SIGNAL_WAL_FLUSHES] = false;
        probes_time_flushes(probes, best);

        int r = test_in(probes, dir, fired);
        if (r < 0 || probes->timer == TIMER_NONE ||
            (fired[SIGNAL_DATA_FSYNCS] && fired[SIGNAL_WAL_FLUSHES]))
            return r;
        probes->timer_fails[probes->timer] = true;
    }
}

/* Returns NULL, or a new string that says why no test could be made. Then all are untested. */
static char *run(struct probes *probes, const char *state_dir)
{
    CLEANUP(free_memory) char *path = must(strdup(state_dir));
    struct directory dir = {.path = path, .owner = (uid_t)-1};
    bool fired[SIGNALS] = {false};

    for (size_t i = 0; i < SIGNALS; i++)
        probes->proofs[i] = PROOF_UNTESTED;
    int r = directory_resolve(&dir);
    if (r == 0 && dir.unusable_filesystem)
        return format_message("%s is on %s; put state_dir on ext4 or XFS", state_dir,
                              dir.unusable_filesystem);

    /* Elsewhere, ext4's timer is trusted: unlike a function, a tracepoint is never inlined away. */
    if (r == 0 && dir.is_ext4)
        r = test_timers(probes, &dir, TIMER_EXT4, fired);
    if (r == 0)
        r = test_timers(probes, &dir, TIMER_ENTRY_POINTS, fired);
    if (r < 0)
        return format_message("cannot write to %s: %s", state_dir, strerror(-r));

    for (size_t i = 0; i < SIGNALS; i++)
        probes->proofs[i] = fired[i] ? PROOF_FIRED : PROOF_MISSING;
    return NULL;
}

char *selftest_start_probes(const char *state_dir, bool verbose, struct probes **out)
{
    char *reason = probes_open(verbose, out) ?: run(*out, state_dir);

    for (enum signal each = 0; !reason && each < SIGNAL_DATA_FSYNCS; each++)
        if (probes_proof(*out, each) == PROOF_MISSING) {
            probes_close(*out);
            *out = NULL;
            return format_message(
                "the signal \"%s\" failed its self-test; please report that, with "
                "the kernel's version and state_dir's filesystem",
                signal_name(each));
        }
    return reason;
}
