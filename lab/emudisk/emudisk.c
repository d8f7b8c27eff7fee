/*
 * emudisk MOUNTPOINT SIZE_MB [--faults]: a FUSE filesystem with two files. "disk" is held in memory
 * and answers with a model's timing; put a loop device on it. Writing a model's description to
 * "control" selects it, and reading "control" gives the traffic so far.
 *
 * With --faults a write is stored when it is answered, not when it arrives. That costs a second
 * copy, which a timed run is spared. "control" then also takes these:
 *
 *   snapshot PATH                    saves what a power cut would leave; not onto this disk
 *   fail reads|writes OFFSET BYTES   those that touch the range get EIO, and change nothing
 *   freeze                           answers nothing
 *   mend                             ends every failure, and the freeze
 */
#define FUSE_USE_VERSION 34

#include <errno.h>
#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <time.h>

#include "medium.h"
#include "model.h"

enum {
    INODE_DISK = FUSE_ROOT_ID + 1,
    INODE_CONTROL
};

/* Deeper than the loop device's queue, so that only the model makes requests wait. */
#define MAX_OUTSTANDING 1024
#define CACHE_SECONDS   3600.0

struct emulator {
    struct disk disk;
    struct medium medium;
    bool has_faults, is_frozen;
    uint64_t reads, read_bytes, writes, written_bytes, failures;
};

struct pending {
    struct disk_request request;
    char payload[]; /* a write's, with --faults */
};

static uint64_t now_nsec(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static struct stat attributes(const struct emulator *emulator, fuse_ino_t inode)
{
    return (struct stat){
        .st_ino = inode,
        .st_mode = inode == FUSE_ROOT_ID ? S_IFDIR | 0700 : S_IFREG | 0600,
        .st_nlink = 1,
        .st_size = inode == INODE_DISK ? (off_t)emulator->medium.size_bytes : 0,
    };
}

static void on_init(void *userdata, struct fuse_conn_info *connection)
{
    connection->max_background = MAX_OUTSTANDING;
    connection->congestion_threshold = MAX_OUTSTANDING;
    connection->want &= ~(unsigned)FUSE_CAP_SPLICE_READ;
}

static void on_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    fuse_ino_t inode = strcmp(name, "disk") == 0      ? INODE_DISK
                       : strcmp(name, "control") == 0 ? INODE_CONTROL
                                                      : 0;
    struct fuse_entry_param entry = {
        .ino = inode, /* zero means that there is no such file */
        .attr = attributes(fuse_req_userdata(req), inode),
        .attr_timeout = CACHE_SECONDS,
        .entry_timeout = CACHE_SECONDS,
    };
    fuse_reply_entry(req, &entry);
}

static void on_getattr(fuse_req_t req, fuse_ino_t inode, struct fuse_file_info *file)
{
    struct stat st = attributes(fuse_req_userdata(req), inode);
    fuse_reply_attr(req, &st, CACHE_SECONDS);
}

static void on_open(fuse_req_t req, fuse_ino_t inode, struct fuse_file_info *file)
{
    file->direct_io = 1;
    fuse_reply_open(req, file);
}

/* `buffer` is NULL for a read. */
static bool submit(fuse_req_t req, const char *buffer, size_t size, off_t offset)
{
    struct emulator *emulator = fuse_req_userdata(req);
    if ((uint64_t)offset + size > emulator->medium.size_bytes) {
        fuse_reply_err(req, EINVAL);
        return false;
    }
    bool defers = buffer && emulator->has_faults;
    struct pending *pending = malloc(sizeof(*pending) + (defers ? size : 0));
    if (!pending) {
        fuse_reply_err(req, ENOMEM);
        return false;
    }
    pending->request = (struct disk_request){
        .is_write = buffer != NULL, .offset = (uint64_t)offset, .bytes = size, .owner = req};
    disk_submit(&emulator->disk, &pending->request, now_nsec());
    if (buffer)
        memcpy(defers ? pending->payload : emulator->medium.data + offset, buffer, size);
    return true;
}

static void on_read(fuse_req_t req, fuse_ino_t inode, size_t size, off_t offset,
                    struct fuse_file_info *file)
{
    struct emulator *emulator = fuse_req_userdata(req);
    if (inode == INODE_CONTROL) {
        char text[192];
        size_t length =
            (size_t)snprintf(text, sizeof(text),
                             "reads %" PRIu64 "\nread_bytes %" PRIu64 "\nwrites %" PRIu64
                             "\nwritten_bytes %" PRIu64 "\nfailures %" PRIu64 "\n",
                             emulator->reads, emulator->read_bytes, emulator->writes,
                             emulator->written_bytes, emulator->failures);
        size_t start = MIN((size_t)offset, length);
        fuse_reply_buf(req, text + start, MIN(size, length - start));
    } else if (submit(req, NULL, size, offset)) {
        emulator->reads++;
        emulator->read_bytes += size;
    }
}

/* Returns 0, a negative errno, or 1 if the text is not about faults. */
static int command_fault(struct emulator *emulator, const char *text)
{
    if (strncmp(text, "snapshot ", 9) == 0)
        return medium_save(&emulator->medium, text + 9);
    if (strncmp(text, "fail ", 5) == 0)
        return medium_add_fault(&emulator->medium, text + 5);
    if (strcmp(text, "freeze") == 0) {
        emulator->is_frozen = true;
    } else if (strcmp(text, "mend") == 0) {
        emulator->is_frozen = false;
        emulator->medium.fault_count = 0;
    } else {
        return 1;
    }
    return 0;
}

static void command(fuse_req_t req, const char *buffer, size_t size)
{
    struct emulator *emulator = fuse_req_userdata(req);
    char text[256], error[512];

    snprintf(text, sizeof(text), "%.*s", (int)(size - (size && buffer[size - 1] == '\n')), buffer);
    int r = emulator->has_faults ? command_fault(emulator, text) : 1;
    if (r < 0)
        snprintf(error, sizeof(error), "%s: %s", text, strerror(-r));
    else if (r > 0)
        r = disk_params_parse(text, &emulator->disk.params, error, sizeof(error)) ? 0 : -EINVAL;

    if (r == 0) {
        fuse_reply_write(req, size);
    } else {
        fprintf(stderr, "emudisk: %s\n", error);
        fuse_reply_err(req, -r);
    }
}

static void on_write(fuse_req_t req, fuse_ino_t inode, const char *buffer, size_t size,
                     off_t offset, struct fuse_file_info *file)
{
    struct emulator *emulator = fuse_req_userdata(req);
    if (inode == INODE_CONTROL) {
        command(req, buffer, size);
    } else if (submit(req, buffer, size, offset)) {
        emulator->writes++;
        emulator->written_bytes += size;
    }
}

/* A loop device sends a discard as this, and may count on the range reading as zeros. */
static void on_fallocate(fuse_req_t req, fuse_ino_t inode, int mode, off_t offset, off_t length,
                         struct fuse_file_info *file)
{
    struct emulator *emulator = fuse_req_userdata(req);
    if (inode != INODE_DISK || emulator->disk.params.discard_usec == 0 ||
        !(mode & FALLOC_FL_PUNCH_HOLE) ||
        (uint64_t)(offset + length) > emulator->medium.size_bytes) {
        fuse_reply_err(req, EOPNOTSUPP);
        return;
    }
    struct pending *pending = malloc(sizeof(*pending));
    if (!pending) {
        fuse_reply_err(req, ENOMEM);
        return;
    }
    pending->request = (struct disk_request){.is_discard = true, .owner = req};
    memset(emulator->medium.data + offset, 0, (size_t)length);
    disk_submit(&emulator->disk, &pending->request, now_nsec());
}

/* A loop device sends a flush of its cache as this. */
static void on_fsync(fuse_req_t req, fuse_ino_t inode, int is_data_only,
                     struct fuse_file_info *file)
{
    struct emulator *emulator = fuse_req_userdata(req);
    struct pending *pending = malloc(sizeof(*pending));
    if (!pending) {
        fuse_reply_err(req, ENOMEM);
        return;
    }
    pending->request = (struct disk_request){.is_flush = true, .owner = req};
    disk_submit(&emulator->disk, &pending->request, now_nsec());
}

static void answer(struct emulator *emulator, const struct pending *pending)
{
    const struct disk_request *request = &pending->request;

    if (request->is_discard || request->is_flush) {
        fuse_reply_err(request->owner, 0);
    } else if (medium_fails(&emulator->medium, request->is_write, request->offset,
                            request->bytes)) {
        emulator->failures++;
        fuse_reply_err(request->owner, EIO);
    } else if (request->is_write) {
        if (emulator->has_faults)
            medium_store(&emulator->medium, pending->payload, request->offset, request->bytes);
        fuse_reply_write(request->owner, request->bytes);
    } else {
        fuse_reply_buf(request->owner, emulator->medium.data + request->offset, request->bytes);
    }
}

/* Returns when it should be called again. */
static uint64_t answer_due(struct emulator *emulator)
{
    if (emulator->is_frozen)
        return DISK_NEVER;
    for (struct disk_request *request; (request = disk_take_due(&emulator->disk, now_nsec()));) {
        answer(emulator, (struct pending *)request);
        free(request);
    }
    return disk_next_event_nsec(&emulator->disk);
}

static void serve_until_unmounted(struct emulator *emulator, struct fuse_session *session)
{
    struct fuse_buf buffer = {0};
    struct pollfd channel = {.fd = fuse_session_fd(session), .events = POLLIN};

    while (!fuse_session_exited(session)) {
        uint64_t next = answer_due(emulator), now = now_nsec();
        uint64_t wait = next > now ? next - now : 0;
        struct timespec timeout = {(time_t)(wait / 1000000000), (long)(wait % 1000000000)};
        if (ppoll(&channel, 1, next == DISK_NEVER ? NULL : &timeout, NULL) <= 0)
            continue;

        int received = fuse_session_receive_buf(session, &buffer);
        if (received > 0)
            fuse_session_process_buf(session, &buffer);
        else if (received != -EINTR && received != -EAGAIN)
            break;
    }
    free(buffer.mem);
}

/* A mounted filesystem hangs if its disk stops, so only an unmount may end this process. */
static void become_a_device(void)
{
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGTSTP, SIG_IGN);
    prctl(PR_SET_TIMERSLACK, 1L, 0L, 0L, 0L);

    /* Guards against a deadlock in memory reclaim; each needs a capability that may be absent. */
    prctl(PR_SET_IO_FLUSHER, 1L, 0L, 0L, 0L);
    mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT);
}

int main(int argc, char **argv)
{
    static const struct fuse_lowlevel_ops operations = {
        .init = on_init,
        .lookup = on_lookup,
        .getattr = on_getattr,
        .open = on_open,
        .read = on_read,
        .write = on_write,
        .fsync = on_fsync,
        .fallocate = on_fallocate,
    };
    char *end = NULL;
    struct emulator emulator = {.has_faults = argc == 4 && strcmp(argv[3], "--faults") == 0};
    uint64_t size_bytes = argc == 3 || emulator.has_faults ? strtoull(argv[2], &end, 10) << 20 : 0;
    if (size_bytes == 0 || *end != '\0') {
        fprintf(stderr, "usage: emudisk MOUNTPOINT SIZE_MB [--faults]\n");
        return 2;
    }

    if (!medium_init(&emulator.medium, size_bytes) || disk_init(&emulator.disk, size_bytes) < 0) {
        fprintf(stderr, "emudisk: not enough memory for %s MB\n", argv[2]);
        return 1;
    }
    become_a_device();

    struct fuse_args args = FUSE_ARGS_INIT(1, argv);
    struct fuse_session *session =
        fuse_session_new(&args, &operations, sizeof(operations), &emulator);
    if (!session || fuse_session_mount(session, argv[1]) != 0)
        return 1; /* libfuse has said why */

    serve_until_unmounted(&emulator, session);
    fuse_session_unmount(session);
    fuse_session_destroy(session);
    disk_free(&emulator.disk);
    medium_free(&emulator.medium);
    return 0;
}
