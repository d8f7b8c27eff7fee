/*
 * Each message on pace.sock gets a lease that the module would accept, is taken as a summary, or
 * ends the connection. The controller and the status can use whatever was reported.
 *
 * The input is a byte for the policies, and then messages, each after a byte of `enum shape`.
 */
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "core/control/pacer.h"
#include "daemon/api/status.h"
#include "daemon/diagnosis/checkpoint_log.h"
#include "daemon/pacing/pacing.h"
#include "fixture.h"

enum shape {
    KEEPS_HEADER = 1, /* or else the magic and the version are put right */
    KEEPS_DEVICE = 2, /* or else the file is on the cluster's device */
    TOO_LONG = 4,
    IS_SUMMARY = 8,
};

static void check_status(struct manager *m)
{
    json_auto_t *status = status_of(&m->view);
    CLEANUP(free_memory) char *text = json_dumps(status, 0);
    assert(text);
}

static bool exchange(struct cluster *cluster, int fd, uint8_t shape, const uint8_t *data,
                     size_t size)
{
    struct pace_report report[2] = {{0}};
    struct pace_lease lease;

    size = MIN(size, (shape & IS_SUMMARY ? sizeof(struct pace_summary) : sizeof(*report)) +
                         (shape & TOO_LONG ? 1 : 0));
    memcpy(report, data, size);
    if (!(shape & KEEPS_HEADER)) {
        report->magic = shape & IS_SUMMARY ? PACE_SUMMARY_MAGIC : PACE_MAGIC;
        report->version = PACE_VERSION;
    }
    if (!(shape & KEEPS_DEVICE))
        report->file_device = cluster->id.device;
    send(fd, report, size, MSG_NOSIGNAL);
    fixture_settle();

    ssize_t got = recv(fd, &lease, sizeof(lease), MSG_TRUNC);
    if (got == 0)
        return false;
    if (got < 0 && size == sizeof(struct pace_summary) && report->magic == PACE_SUMMARY_MAGIC)
        return true;
    assert(got == sizeof(lease) && size == sizeof(*report) && report->magic == PACE_MAGIC);
    assert(lease.magic == PACE_MAGIC && lease.sequence == report->sequence);
    assert(lease.usec <= PACE_MAX_LEASE_USEC && lease.nap_usec <= PACE_MAX_NAP_USEC &&
           lease.write_target <= PACE_WHOLE);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct manager *m = fixture_daemon();
    struct cluster *cluster = TAILQ_FIRST(&m->inventory.clusters);
    struct device *device = LIST_FIRST(&m->inventory.devices);

    assert(device && "TMPDIR must be on a block device");
    if (size == 0)
        return 0;
    cluster->policies = data[0] & ((1U << POLICIES) - 1);
    cluster->pace_fast_checkpoints = (enum fast_pacing)((data[0] >> 6) % 3);
    cluster->checkpoint_log->redo_lsn = 0;
    controller_init(&device->pacer->controller);

    int ends[2], r = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends);
    assert(r == 0);
    CLEANUP(close_fd) int fd = ends[0];
    pace_socket_attach(&m->pace_socket, cluster, ends[1], getpid());
    for (size_t at = 1; at < size && exchange(cluster, fd, data[at], data + at + 1, size - at - 1);
         at += 1 + sizeof(struct pace_report)) {
        pacing_step(&m->inventory, &m->snapshot);
        check_status(m);
    }
    return 0;
}
