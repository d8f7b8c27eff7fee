#include "pace_socket.h"

#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/api/api_socket.h"
#include "daemon/diagnosis/checkpoint_log.h"
#include "daemon/host/listener.h"
#include "daemon/host/log.h"
#include "daemon/host/processes.h"
#include "daemon/inventory/cluster.h"
#include "losses.h"
#include "protocol/json.h"
#include "reports.h"

/* No honest report is beyond these. */
#define MAX_REPORTED_USEC  (UINT64_C(1) << 50)
#define MAX_CALENDAR_USEC  (UINT64_C(1) << 53)
#define MAX_REPORTED_BYTES (UINT64_C(1) << 40)

/* A peer that sends more than this takes turns with the other socket's clients. */
#define MAX_MESSAGES_A_SECOND 500

/* Some 40 requests, by the kernel's count. More would go out in a burst, and crowd out a lease. */
#define MAX_UNREAD_BYTES 32768

#define REFUSAL_USEC (5 * USEC_PER_SEC)

struct pace_socket {
    struct listener listener;
    uint64_t refused_since_usec, refused_usec; /* the current run of refusals */
    bool refusal_logged;
};

void pace_socket_detach(struct cluster *cluster)
{
    if (checkpointer_is_attached(&cluster->checkpointer))
        log_at(LOG_INFO, "the module of cluster \"%s\" has detached", cluster->name);
    sd_event_source_disable_unref(cluster->checkpointer.source);
    cluster->checkpointer = (struct checkpointer){0};
}

static bool makes_sense(const struct pace_report *report)
{
    return report->magic == PACE_MAGIC && report->version == PACE_VERSION &&
           report->question < PACE_QUESTIONS && report->phase < PACE_PHASES &&
           report->exemption < PACE_EXEMPTIONS &&
           MAX(report->progress, MAX(report->budget_used, report->completion_target)) <=
               PACE_WHOLE &&
           (report->elapsed_usec | report->deadline_usec | report->write_delay_usec |
            report->sync_delay_usec | report->fsync_usec | report->since_fsync_usec |
            report->uptime_usec) < MAX_REPORTED_USEC &&
           (report->written_requests | report->written_bytes) < MAX_REPORTED_BYTES;
}

static bool summary_makes_sense(const struct pace_summary *summary)
{
    return summary->magic == PACE_SUMMARY_MAGIC && summary->version == PACE_VERSION &&
           summary->cause < PACE_CAUSES && summary->redo_lsn <= INT64_MAX &&
           summary->start_usec < MAX_CALENDAR_USEC &&
           (summary->write_usec | summary->sync_usec | summary->total_usec |
            summary->longest_fsync_usec | summary->delay_usec) < MAX_REPORTED_USEC;
}

bool pace_socket_request(struct checkpointer *checkpointer, const struct pace_flush *request)
{
    int fd = sd_event_source_get_io_fd(checkpointer->source), unread = 0;

    checkpointer->is_deaf = ioctl(fd, SIOCOUTQ, &unread) < 0 || unread > MAX_UNREAD_BYTES ||
                            send(fd, request, sizeof(*request), MSG_NOSIGNAL) < 0;
    return !checkpointer->is_deaf;
}

static void keep_fair(struct checkpointer *checkpointer)
{
    uint64_t now = now_usec();

    if (now - checkpointer->counted_usec >= USEC_PER_SEC) {
        checkpointer->counted_usec = now;
        checkpointer->messages = 0;
    }
    sd_event_source_set_priority(checkpointer->source,
                                 ++checkpointer->messages > MAX_MESSAGES_A_SECOND
                                     ? SD_EVENT_PRIORITY_IDLE
                                     : SD_EVENT_PRIORITY_NORMAL);
}

static int on_report(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    struct cluster *cluster = userdata;
    union {
        struct pace_report report;
        struct pace_summary summary;
    } message;

    keep_fair(&cluster->checkpointer);
    ssize_t size = recv(fd, &message, sizeof(message), MSG_TRUNC);
    if (size < 0 && (errno == EAGAIN || errno == ECONNRESET))
        return 0; /* a checkpointer that has gone may have left its last summary behind */
    if (size == sizeof(message.summary) && summary_makes_sense(&message.summary)) {
        checkpoints_note_summary(cluster, &message.summary);
        return 0;
    }
    if (size != sizeof(message.report) || !makes_sense(&message.report)) {
        pace_socket_detach(cluster);
        return 0;
    }

    if (!checkpointer_is_attached(&cluster->checkpointer))
        log_at(LOG_INFO, "the module of cluster \"%s\" has attached", cluster->name);
    cluster->checkpointer.is_deaf = false;

    /* The checkpointer may be waiting for this answer to know that its fsync can be trusted. */
    losses_collect(cluster->manager);
    const struct pace_loss *loss = losses_notice(cluster, message.report.uptime_usec);
    if (loss && send(fd, loss, sizeof(*loss), MSG_NOSIGNAL) < 0 && errno == EAGAIN) {
        pace_socket_detach(cluster);
        return 0;
    }

    const char *before = checkpointer_phase(&cluster->checkpointer);
    struct pace_lease lease = checkpointer_answer(cluster, &message.report);
    const char *phase = checkpointer_phase(&cluster->checkpointer);
    if (strcmp(phase, before) != 0)
        api_publish(cluster->manager, "phase",
                    OBJECT({"cluster", field_text(cluster->name)}, {"phase", field_text(phase)}));
    if (send(fd, &lease, sizeof(lease), MSG_NOSIGNAL) < 0 && errno == EAGAIN)
        pace_socket_detach(cluster);
    return 0;
}

void pace_socket_attach(struct cluster *cluster, int fd, pid_t pid)
{
    pace_socket_detach(cluster);
    cluster_note_checkpointer(cluster, pid);
    cluster->checkpointer.pid = pid;
    cluster->checkpointer.source = watch_socket(cluster->manager->event, fd, on_report, cluster);
}

static struct cluster *cluster_of(struct manager *m, struct ucred peer)
{
    struct file_id directory = {0};
    struct cluster *cluster;

    TAILQ_FOREACH (cluster, &m->clusters, link)
        if (cluster->owner == peer.uid &&
            (directory.inode || working_directory_of(peer.pid, &directory) == 0) &&
            file_id_compare(cluster->id, directory) == 0)
            return cluster;
    return NULL;
}

/* An archive_command, say, has the same user and directory. A live checkpointer keeps its place. */
static bool may_speak_for(const struct cluster *cluster, pid_t pid)
{
    pid_t attached = cluster->checkpointer.pid;

    return process_is_checkpointer(pid) &&
           (!attached || attached == pid || !process_is_checkpointer(attached));
}

/* A new cluster is refused until it has been discovered, so only a lasting refusal is news. */
static void note_refusal(struct pace_socket *socket, struct ucred peer)
{
    uint64_t now = now_usec();

    if (now - socket->refused_usec > REFUSAL_USEC) {
        socket->refused_since_usec = now;
        socket->refusal_logged = false;
    }
    socket->refused_usec = now;
    if (!socket->refusal_logged && now - socket->refused_since_usec > REFUSAL_USEC) {
        log_at(LOG_WARNING,
               "process %d of user %u keeps asking to be paced, but is the checkpointer of no "
               "watched cluster; add its cluster to ckptd.ini",
               peer.pid, peer.uid);
        socket->refusal_logged = true;
    }
}

static void on_client(void *context, int fd)
{
    struct manager *m = context;
    struct ucred peer = {0};
    bool is_known = getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0;
    struct cluster *cluster = is_known ? cluster_of(m, peer) : NULL;

    if (!cluster || !may_speak_for(cluster, peer.pid)) {
        close(fd);
        note_refusal(m->pace_socket, peer);
        manager_discover_soon(m);
        return;
    }
    pace_socket_attach(cluster, fd, peer.pid);
}

int pace_socket_open(struct manager *m)
{
    m->pace_socket = must(calloc(1, sizeof(*m->pace_socket)));
    m->pace_socket->listener = (struct listener){.on_client = on_client, .context = m};
    return listener_open(&m->pace_socket->listener, m->event, m->config.daemon.settings.runtime_dir,
                         "pace.sock", SOCK_SEQPACKET, 0666, (gid_t)-1);
}

struct listener *pace_socket_listener(struct manager *m)
{
    return &m->pace_socket->listener;
}

void pace_socket_close(struct manager *m)
{
    if (m->pace_socket)
        listener_close(&m->pace_socket->listener);
    free(m->pace_socket);
}
