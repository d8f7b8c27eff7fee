#include "pg_control.h"

#include <string.h>

#include "base/cleanup.h"

#define OLDEST_VERSION 1201
#define VERSION_OF_18  1800

/* That of 19's release candidate. Lower numbers were of its development, in other layouts. */
#define VERSION_OF_19 1905
#define VERSION_OF_20 2000

#define STATE_SHUT_DOWN_IN_RECOVERY 2
#define STATE_IN_ARCHIVE_RECOVERY   5

/* The head of ControlFileData, which those versions have in common. */
struct head {
    uint64_t system_id;
    uint32_t version, catalog_version;
    uint32_t state, padding;
    int64_t time;
    uint64_t checkpoint_lsn, redo_lsn;
    uint8_t counters[56];
    int64_t checkpoint_time;
    int64_t checkpoint_time_in_19; /* which has more counters */
};

static bool is_known(uint32_t version)
{
    return (version >= OLDEST_VERSION && version <= VERSION_OF_18) ||
           (version >= VERSION_OF_19 && version < VERSION_OF_20);
}

void pg_control_read(const struct directory *data_directory, struct pg_control *control)
{
    CLEANUP(close_fd) int dir_fd = directory_open(data_directory);
    uint64_t size;
    CLEANUP(close_fd)
    int fd = dir_fd < 0
                 ? -1
                 : directory_open_file(data_directory, dir_fd, "global/pg_control", 0, &size);
    struct head head, again;
    struct stat st;

    if (fd < 0 || fstat(fd, &st) < 0)
        return;
    uint64_t changed =
        (uint64_t)st.st_mtim.tv_sec * USEC_PER_SEC + (uint64_t)st.st_mtim.tv_nsec / 1000;

    /* PostgreSQL writes it in place, so one read can be torn. */
    if (pread(fd, &head, sizeof(head), 0) != sizeof(head) ||
        pread(fd, &again, sizeof(again), 0) != sizeof(again) ||
        memcmp(&head, &again, sizeof(head)) != 0)
        return;
    if (!is_known(head.version)) {
        control->unknown_version = head.version;
        return;
    }

    int64_t start =
        head.version < VERSION_OF_19 ? head.checkpoint_time : head.checkpoint_time_in_19;
    if (start < 0 || start > UINT32_MAX)
        return;

    bool is_standby =
        head.state == STATE_SHUT_DOWN_IN_RECOVERY || head.state == STATE_IN_ARCHIVE_RECOVERY;
    *control = (struct pg_control){.changed_usec = changed,
                                   .system_id = head.system_id,
                                   .redo_lsn = head.redo_lsn,
                                   .is_standby = is_standby,
                                   .start_usec = is_standby ? 0 : (uint64_t)start * USEC_PER_SEC};
}
