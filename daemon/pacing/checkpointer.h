/* A cluster's checkpointer: its module's connection, its lease, and what it has yet to be told. */
#pragma once

#include <sys/types.h>
#include <systemd/sd-event.h>

#include "core/policy/lease.h"

/* The zero value has no module. */
struct checkpointer {
    struct connection {
        sd_event_source *source; /* NULL if there is none */
        pid_t pid;
        bool is_deaf;                    /* it has not read its flush requests; until it reports */
        uint64_t messages, counted_usec; /* since then */
    } connection;
    struct lease_state lease;

    uint64_t busy_usec;    /* when a checkpoint was last known to be running */
    uint16_t server_major; /* by its last report, or zero */
    struct pace_loss loss; /* the latest */
    uint64_t lost_usec;    /* or zero */

    pid_t stranded_pid; /* the last one whose module spoke another version of the protocol, */
    uint16_t stranded_version; /* and which */
};

/* Takes over the source, in place of any that it had. */
void checkpointer_connect(struct checkpointer *checkpointer, sd_event_source *source, pid_t pid);
void checkpointer_disconnect(struct checkpointer *checkpointer, const char *cluster);

/* Has its module reported? */
bool checkpointer_is_attached(const struct checkpointer *checkpointer);
const char *checkpointer_phase(const struct checkpointer *checkpointer);
const char *checkpointer_exemption(const struct checkpointer *checkpointer); /* or NULL */

/* Has its server debug_io_direct for data? Then there is no backlog, and nothing to do. */
bool checkpointer_writes_directly(const struct checkpointer *checkpointer);

/* Counts a message from it, which need be no report. One that floods the socket then takes turns
 * with the other's clients.
 */
void checkpointer_note_message(struct checkpointer *checkpointer, const struct pace_report *report);

/* Would it start the writeback of new pages now? */
bool checkpointer_takes_new_pages(const struct checkpointer *checkpointer);
bool checkpointer_takes_temporary_files(const struct checkpointer *checkpointer);

/* False if it has too many requests unread already. It must be attached. */
bool checkpointer_request_flush(struct checkpointer *checkpointer,
                                const struct pace_flush *request);

/* `error` is a negative errno, and `usec` by the monotonic clock. */
void checkpointer_note_loss(struct checkpointer *checkpointer, const char *path, int error,
                            uint64_t usec);
void checkpointer_forget_loss(struct checkpointer *checkpointer);

/* What a server with that uptime has to be told, or NULL. */
const struct pace_loss *checkpointer_loss(const struct checkpointer *checkpointer,
                                          uint64_t uptime_usec);

/* Its module speaks that version of the protocol, which is not ours. */
void checkpointer_note_stranded(struct checkpointer *checkpointer, uint16_t version);

/* What has to be done about that, if `pid` is still that process; or NULL. */
const char *checkpointer_problem(const struct checkpointer *checkpointer, pid_t pid);
