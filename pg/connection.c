#include "postgres.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "miscadmin.h"

#include "module.h"

/* The most that a stopped daemon can cost, once: after that it has to answer unasked. */
#define ANSWER_USEC UINT64_C(500000)

#define RECONNECT_USEC UINT64_C(900000)

/* So that a daemon that floods the socket cannot keep the checkpointer. */
#define MAX_MESSAGES_AT_ONCE 256
#define MAX_SERVING_USEC     UINT64_C(100000)

#define HUNG_UP  "the daemon hung up, or does not watch this cluster"
#define TOO_SLOW "the daemon did not answer in time"
#define NONSENSE "the daemon's answer makes no sense"

static struct {
    int fd;
    char path[MAXPGPATH];
    bool attached;
    char logged_cause[80];
    struct pace_lease answer; /* the latest */
    uint64_t sent_usec, advice_ends_usec;
    uint32_t sent, answered;     /* sequence numbers */
    uint64_t awaited_since_usec; /* since it was last up to date */
    uint64_t next_attempt_usec;
} peer = {.fd = -1};

uint64_t monotonic_usec(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

/* ereport() serves pending interrupts, and a barrier would close the descriptor being synced. */
static void log_state(const char *state, const char *cause)
{
    HOLD_INTERRUPTS();
    ereport(LOG, errmsg("ckptd is %s \"%s\"", state, ckptd_socket),
            cause ? errdetail("Checkpoints are not paced: %s.", cause) : 0);
    RESUME_INTERRUPTS();
}

static void keep_advice_until(uint64_t usec)
{
    peer.advice_ends_usec = usec;
    pg_atomic_write_u64(&ckptd_shared->clean_until_usec,
                        peer.sent_usec + peer.answer.clean_ahead_usec);
    pg_atomic_write_u64(&ckptd_shared->deferred_until_usec,
                        peer.answer.flags & PACE_LEASE_DEFER_FLUSHES ? usec : 0);
}

bool deferral_holds(void)
{
    return ckptd_enabled &&
           monotonic_usec() < pg_atomic_read_u64(&ckptd_shared->deferred_until_usec);
}

uint64_t clean_ahead_usec(void)
{
    uint64_t until = pg_atomic_read_u64(&ckptd_shared->clean_until_usec), now = monotonic_usec();

    return deferral_holds() && until > now ? until - now : 0;
}

static bool detach(const char *cause)
{
    if (strcmp(cause, peer.logged_cause) != 0)
        log_state("detached from", cause);
    if (peer.fd >= 0)
        close(peer.fd);
    peer.fd = -1;
    peer.attached = false;
    keep_advice_until(0);
    strlcpy(peer.logged_cause, cause, sizeof(peer.logged_cause));
    return false;
}

/* User ids mean little inside a container, so the socket is trusted for where it lies. */
int connection_open(const char **cause)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char directory[sizeof(address.sun_path)];
    struct stat st;

    if (!is_absolute_path(ckptd_socket) || strlen(ckptd_socket) >= sizeof(directory)) {
        *cause = "ckptd.socket must be an absolute path of at most 107 bytes";
        return -1;
    }
    strlcpy(directory, ckptd_socket, sizeof(directory));
    get_parent_directory(directory);
    bool is_found = stat(directory, &st) == 0;
    if (!is_found || (st.st_mode & (S_IWGRP | S_IWOTH))) {
        *cause = is_found ? "others than its owner can write to its directory" : strerror(errno);
        return -1;
    }

    strlcpy(address.sun_path, ckptd_socket, sizeof(address.sun_path));
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
        return fd;
    *cause = strerror(errno);
    if (fd >= 0)
        close(fd);
    return -1;
}

static bool connect_to_daemon(void)
{
    const char *cause = NULL;

    if ((peer.fd = connection_open(&cause)) < 0)
        return detach(cause);
    strlcpy(peer.path, ckptd_socket, sizeof(peer.path));
    peer.answered = peer.sent;
    return true;
}

static bool ensure_connection(void)
{
    if (!ckptd_enabled)
        return detach("ckptd.enabled is off");
    if (peer.fd >= 0 && strcmp(peer.path, ckptd_socket) != 0)
        detach("ckptd.socket has changed");
    if (peer.fd >= 0)
        return true;

    if (monotonic_usec() < peer.next_attempt_usec)
        return false;
    peer.next_attempt_usec = monotonic_usec() + RECONNECT_USEC;
    return connect_to_daemon();
}

bool connection_is_attached(void)
{
    return peer.attached && ckptd_enabled;
}

bool connection_is_opening(void)
{
    return peer.fd >= 0 && !peer.attached;
}

bool connection_has_flag(enum pace_lease_flag flag)
{
    return peer.attached && (peer.answer.flags & flag);
}

struct pace_lease connection_advice(void)
{
    return ckptd_enabled && monotonic_usec() < peer.advice_ends_usec ? peer.answer
                                                                     : (struct pace_lease){0};
}

bool connection_send(struct pace_report *report)
{
    if (!ensure_connection())
        return false;
    peer.sent_usec = monotonic_usec();
    if (peer.answered == peer.sent)
        peer.awaited_since_usec = peer.sent_usec;

    report->magic = PACE_MAGIC;
    report->version = PACE_VERSION;
    report->server_major = PG_MAJORVERSION_NUM;
    report->sequence = ++peer.sent;
    report->accepts_new_pages = flush_is_possible();
    report->accepts_temporary_files = temp_files_are_accepted();
    report->uptime_usec = peer.sent_usec - ckptd_shared->started_usec;
    return send(peer.fd, report, sizeof(*report), MSG_NOSIGNAL) >= 0 || detach(HUNG_UP);
}

bool connection_tell(const struct pace_summary *summary)
{
    return connection_is_attached() && send(peer.fd, summary, sizeof(*summary), MSG_NOSIGNAL) >= 0;
}

/* Answers come in order, one for each report. */
static bool take_lease(const struct pace_lease *lease)
{
    if (lease->version != PACE_VERSION || peer.answered == peer.sent ||
        lease->sequence != peer.answered + 1 || lease->usec > PACE_MAX_LEASE_USEC ||
        lease->nap_usec > PACE_MAX_NAP_USEC || lease->write_target > PACE_WHOLE ||
        lease->clean_ahead_usec > PACE_MAX_CLEAN_AHEAD_USEC)
        return detach(NONSENSE);

    if (!peer.attached)
        log_state("attached to", NULL);
    peer.attached = true;
    peer.logged_cause[0] = '\0';
    peer.answer = *lease;
    if (++peer.answered == peer.sent)
        keep_advice_until(peer.sent_usec + PACE_MAX_LEASE_USEC);
    return true;
}

static bool take_flush(const struct pace_flush *flush, bool may_serve)
{
    if (!memchr(flush->path, '\0', sizeof(flush->path)) || flush->bytes == 0 ||
        flush->bytes > PACE_MAX_FLUSH_BYTES || flush->offset > INT64_MAX / 2 ||
        flush->offset % PACE_FLUSH_ALIGNMENT != 0)
        return detach(NONSENSE);
    if (may_serve && pacing_may_flush())
        flush_serve(flush);
    return true;
}

static bool take_loss(const struct pace_loss *loss)
{
    if (!memchr(loss->path, '\0', sizeof(loss->path)) || loss->error <= 0)
        return detach(NONSENSE);
    if (ckptd_enabled && losses_concern_us(loss->path))
        losses_panic(loss->path, loss->error);
    return true;
}

/* False if there is none to take. */
static bool take_message(bool may_serve)
{
    union {
        uint32_t magic;
        struct pace_lease lease;
        struct pace_flush flush;
        struct pace_loss loss;
    } message;
    ssize_t size = recv(peer.fd, &message, sizeof(message), MSG_TRUNC);

    if (size <= 0)
        return !(size < 0 && errno == EAGAIN) && detach(HUNG_UP);
    if (size == sizeof(message.lease) && message.magic == PACE_MAGIC)
        return take_lease(&message.lease);
    if (size == sizeof(message.flush) && message.magic == PACE_FLUSH_MAGIC)
        return take_flush(&message.flush, may_serve);
    if (size == sizeof(message.loss) && message.magic == PACE_LOSS_MAGIC)
        return take_loss(&message.loss);
    return detach(NONSENSE);
}

/* A flush request that is not served is dropped. */
static void take_messages(bool may_serve)
{
    uint64_t end_usec = may_serve ? monotonic_usec() + MAX_SERVING_USEC : 0;

    for (int i = 0; i < MAX_MESSAGES_AT_ONCE && take_message(monotonic_usec() < end_usec); i++)
        continue;
    if (peer.fd >= 0 && peer.answered != peer.sent &&
        monotonic_usec() - peer.awaited_since_usec > ANSWER_USEC)
        detach(TOO_SLOW);
}

bool connection_receive(struct pace_lease *lease, int timeout_msec)
{
    if (peer.fd < 0 || peer.answered == peer.sent)
        return false;
    poll(&(struct pollfd){.fd = peer.fd, .events = POLLIN}, 1, timeout_msec);
    take_messages(true);
    if (peer.fd < 0 || peer.answered != peer.sent)
        return false;
    *lease = peer.answer;
    return true;
}

void connection_take_waiting(void)
{
    if (peer.fd >= 0)
        take_messages(false);
}

void connection_await_answer(uint64_t limit_usec)
{
    while (peer.fd >= 0 && peer.answered != peer.sent) {
        if (monotonic_usec() >= limit_usec) {
            detach(TOO_SLOW);
            return;
        }
        poll(&(struct pollfd){.fd = peer.fd, .events = POLLIN}, 1, 10);
        take_messages(false);
    }
}

int connection_poll_beside(int fd, int timeout_msec)
{
    uint64_t now = monotonic_usec(), end_usec = now + (uint64_t)timeout_msec * 1000;

    do {
        struct pollfd fds[] = {{.fd = fd, .events = POLLIN}, {.fd = peer.fd, .events = POLLIN}};
        int ready = poll(fds, lengthof(fds), (int)((end_usec - now + 999) / 1000));
        if (ready <= 0 || fds[0].revents)
            return ready;
        take_messages(true);
    } while ((now = monotonic_usec()) < end_usec);
    return 0;
}
