#include "checkpointer.h"

#include <linux/sockios.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "daemon/host/log.h"

#define MAX_MESSAGES_A_SECOND 500

/* Some 40 requests, by the kernel's count. More would go out in a burst, and crowd out a lease. */
#define MAX_UNREAD_BYTES 32768

void checkpointer_connect(struct checkpointer *checkpointer, sd_event_source *source, pid_t pid)
{
    sd_event_source_disable_unref(checkpointer->connection.source);
    checkpointer->connection = (struct connection){.source = source, .pid = pid};
    checkpointer->lease = (struct lease_state){0};
}

void checkpointer_disconnect(struct checkpointer *checkpointer, const char *cluster)
{
    if (checkpointer_is_attached(checkpointer))
        log_at(LOG_INFO, "the module of cluster \"%s\" has detached", cluster);
    checkpointer_connect(checkpointer, NULL, 0);
}

bool checkpointer_is_attached(const struct checkpointer *checkpointer)
{
    return checkpointer->lease.report.magic == PACE_MAGIC;
}

const char *checkpointer_phase(const struct checkpointer *checkpointer)
{
    static const char *const phases[PACE_PHASES] = {"idle", "write", "sync"};

    return checkpointer_is_attached(checkpointer) ? phases[checkpointer->lease.report.phase]
                                                  : "unknown";
}

const char *checkpointer_exemption(const struct checkpointer *checkpointer)
{
    static const char *const names[PACE_EXEMPTIONS] = {NULL, "immediate", "margin", "duty",
                                                       "direct_io"};

    return names[checkpointer->lease.report.exemption];
}

bool checkpointer_writes_directly(const struct checkpointer *checkpointer)
{
    return checkpointer->lease.report.exemption == PACE_EXEMPT_DIRECT_IO;
}

void checkpointer_note_message(struct checkpointer *checkpointer, const struct pace_report *report)
{
    struct connection *connection = &checkpointer->connection;
    uint64_t now = now_usec();

    if (now - connection->counted_usec >= USEC_PER_SEC) {
        connection->counted_usec = now;
        connection->messages = 0;
    }
    if (report) {
        if (checkpointer->lease.report.phase != PACE_PHASE_IDLE)
            checkpointer->busy_usec = now;
        connection->is_deaf = false;
        checkpointer->server_major = report->server_major;
    }
    sd_event_source_set_priority(connection->source, ++connection->messages > MAX_MESSAGES_A_SECOND
                                                         ? SD_EVENT_PRIORITY_IDLE
                                                         : SD_EVENT_PRIORITY_NORMAL);
}

bool checkpointer_takes_new_pages(const struct checkpointer *checkpointer)
{
    const struct pace_report *report = &checkpointer->lease.report;

    return report->accepts_new_pages && !checkpointer->connection.is_deaf &&
           (report->phase == PACE_PHASE_IDLE || report->exemption == PACE_EXEMPT_NO ||
            (report->exemption == PACE_EXEMPT_MARGIN && report->is_spread));
}

bool checkpointer_takes_temporary_files(const struct checkpointer *checkpointer)
{
    const struct pace_report *report = &checkpointer->lease.report;

    return checkpointer_takes_new_pages(checkpointer) && report->accepts_temporary_files &&
           (report->phase == PACE_PHASE_IDLE || report->exemption == PACE_EXEMPT_NO);
}

bool checkpointer_request_flush(struct checkpointer *checkpointer, const struct pace_flush *request)
{
    struct connection *connection = &checkpointer->connection;
    int fd = sd_event_source_get_io_fd(connection->source), unread = 0;

    connection->is_deaf = ioctl(fd, SIOCOUTQ, &unread) < 0 || unread > MAX_UNREAD_BYTES ||
                          send(fd, request, sizeof(*request), MSG_NOSIGNAL) < 0;
    return !connection->is_deaf;
}

void checkpointer_note_loss(struct checkpointer *checkpointer, const char *path, int error,
                            uint64_t usec)
{
    const char *version = strstr(path, "/PG_");

    /* Majors may share a tablespace's directory, and another's loss must not displace its own. */
    if (usec < checkpointer->lost_usec ||
        (version && checkpointer->server_major &&
         strtoul(version + strlen("/PG_"), NULL, 10) != checkpointer->server_major))
        return;
    checkpointer->lost_usec = usec;
    checkpointer->loss = (struct pace_loss){.magic = PACE_LOSS_MAGIC, .error = -error};
    snprintf(checkpointer->loss.path, sizeof(checkpointer->loss.path), "%s", path);
}

void checkpointer_forget_loss(struct checkpointer *checkpointer)
{
    checkpointer->lost_usec = 0;
}

/* A server that has crashed since has recovered, and must not be stopped again. */
const struct pace_loss *checkpointer_loss(const struct checkpointer *checkpointer,
                                          uint64_t uptime_usec)
{
    uint64_t lost = checkpointer->lost_usec;

    return lost && lost + uptime_usec > now_usec() ? &checkpointer->loss : NULL;
}

void checkpointer_note_stranded(struct checkpointer *checkpointer, uint16_t version)
{
    checkpointer->stranded_pid = checkpointer->connection.pid;
    checkpointer->stranded_version = version;
}

const char *checkpointer_problem(const struct checkpointer *checkpointer, pid_t pid)
{
    if (!pid || pid != checkpointer->stranded_pid || checkpointer_is_attached(checkpointer))
        return NULL;
    return checkpointer->stranded_version < PACE_VERSION
               ? "its module is older than this daemon, and stays passive; PostgreSQL needs a "
                 "restart to load the new one"
               : "its module is newer than this daemon, and stays passive; ckptd needs a restart, "
                 "or PostgreSQL does if the module has been downgraded";
}
