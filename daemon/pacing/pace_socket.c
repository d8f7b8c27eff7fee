#include "pace_socket.h"

#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "answer.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "checkpointer.h"
#include "daemon/host/log.h"
#include "daemon/host/processes.h"
#include "losses.h"
#include "protocol/json.h"
#include "protocol/waits.h"

/* No honest report is beyond these. */
#define MAX_REPORTED_USEC  (UINT64_C(1) << 50)
#define MAX_CALENDAR_USEC  (UINT64_C(1) << 53)
#define MAX_REPORTED_BYTES (UINT64_C(1) << 40)

#define REFUSAL_USEC (5 * USEC_PER_SEC)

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
           summary->cause < PACE_CAUSES && summary->requester < PACE_REQUESTERS &&
           summary->redo_lsn <= INT64_MAX && summary->start_usec < MAX_CALENDAR_USEC &&
           (summary->write_usec | summary->sync_usec | summary->total_usec |
            summary->longest_fsync_usec | summary->delay_usec) < MAX_REPORTED_USEC;
}

/* False if the checkpointer has no room for the answer. */
static bool answer(struct pace_socket *socket, struct cluster *cluster, int fd,
                   const struct pace_report *report)
{
    const struct checkpointer *checkpointer = cluster->checkpointer;
    const char *old_phase = checkpointer_phase(checkpointer);
    bool is_urgent;

    if (!checkpointer_is_attached(checkpointer))
        log_at(LOG_INFO, "the module of cluster \"%s\" has attached", cluster->name);

    /* The checkpointer may be waiting for this answer to know that its fsync can be trusted. */
    losses_collect(socket->inventory);
    const struct pace_loss *loss = checkpointer_loss(checkpointer, report->uptime_usec);
    if (loss && send(fd, loss, sizeof(*loss), MSG_NOSIGNAL) < 0 && errno == EAGAIN)
        return false;

    struct pace_lease lease =
        answer_report(socket->inventory, socket->snapshot, cluster, report, &is_urgent);
    const char *phase = checkpointer_phase(checkpointer);
    if (is_urgent)
        socket->on_urgency(socket->context);
    if (strcmp(phase, old_phase) != 0)
        events_publish(
            socket->inventory->events, "phase",
            OBJECT({"cluster", field_text(cluster->name)}, {"phase", field_text(phase)}));
    return send(fd, &lease, sizeof(lease), MSG_NOSIGNAL) >= 0 || errno != EAGAIN;
}

/* False if the connection is to end. */
static bool take_message(struct pace_socket *socket, struct cluster *cluster, int fd)
{
    union {
        struct pace_report report;
        struct pace_summary summary;
    } message = {0};

    ssize_t size = recv(fd, &message, sizeof(message), MSG_TRUNC);
    /* A checkpointer that has gone may have left its last summary behind. */
    if (size < 0)
        return errno == EAGAIN || errno == ECONNRESET;

    bool is_report = size == sizeof(message.report) && makes_sense(&message.report);
    checkpointer_note_message(cluster->checkpointer, is_report ? &message.report : NULL);
    if (is_report)
        return answer(socket, cluster, fd, &message.report);
    if (size == sizeof(message.summary) && summary_makes_sense(&message.summary)) {
        socket->on_summary(socket->context, cluster, &message.summary);
        return true;
    }

    /* The reports of every version begin with these two. */
    if (message.report.magic == PACE_MAGIC && message.report.version != PACE_VERSION)
        checkpointer_note_stranded(cluster->checkpointer, message.report.version);
    return false;
}

static int on_message(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    struct pace_socket *socket = userdata;

    FOR_EACH_CLUSTER (cluster, &socket->inventory->clusters)
        if (cluster->checkpointer->connection.source == source &&
            !take_message(socket, cluster, fd))
            checkpointer_disconnect(cluster->checkpointer, cluster->name);
    return 0;
}

void pace_socket_attach(struct pace_socket *socket, struct cluster *cluster, int fd, pid_t pid)
{
    checkpointer_disconnect(cluster->checkpointer, cluster->name);
    inventory_note_checkpointer(socket->inventory, cluster, pid);
    checkpointer_connect(cluster->checkpointer,
                         watch_socket(socket->inventory->event, fd, on_message, socket), pid);
}

static struct cluster *cluster_of(const struct inventory *inventory, struct ucred peer)
{
    struct file_id directory = {0};

    FOR_EACH_CLUSTER (cluster, &inventory->clusters)
        if (cluster->owner == peer.uid &&
            (directory.inode || working_directory_of(peer.pid, &directory) == 0) &&
            file_id_compare(cluster->id, directory) == 0)
            return cluster;
    return NULL;
}

/* An archive_command, say, has the same user and directory. A live checkpointer keeps its place. */
static bool may_speak_for(const struct cluster *cluster, pid_t pid)
{
    pid_t attached = cluster->checkpointer->connection.pid;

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
    struct pace_socket *socket = context;
    struct ucred peer = {0};
    bool is_known = getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0;
    struct cluster *cluster = is_known ? cluster_of(socket->inventory, peer) : NULL;

    if (is_known && process_is(peer.pid, SAMPLER_NAME)) {
        if (cluster)
            socket->on_sampler(socket->context, cluster, fd);
        else
            close(fd); /* its checkpointer is refused too, and that is what is told of */
        return;
    }
    if (!cluster || !may_speak_for(cluster, peer.pid)) {
        close(fd);
        note_refusal(socket, peer);
        inventory_mark_stale(socket->inventory);
        return;
    }
    pace_socket_attach(socket, cluster, fd, peer.pid);
}

int pace_socket_open(struct pace_socket *socket)
{
    socket->listener = (struct listener){.on_client = on_client, .context = socket};
    return listener_open(&socket->listener, socket->inventory->event,
                         socket->inventory->config->daemon.settings.runtime_dir, "pace.sock",
                         SOCK_SEQPACKET, 0666, (gid_t)-1);
}

void pace_socket_close(struct pace_socket *socket)
{
    listener_close(&socket->listener);
}
