/* What a cluster's pg_control says of its latest checkpoint. Reading it can block. */
#pragma once

#include "directory.h"

struct pg_control {
    uint64_t changed_usec; /* the file's time; zero if it has never been read */
    uint64_t system_id;
    uint64_t redo_lsn;
    bool is_standby;
    uint64_t start_usec;      /* a whole second; zero on a standby, where it is the primary's */
    uint32_t unknown_version; /* the file's, if that is why it could not be read */
};

#define PG_CONTROL_SERVERS "PostgreSQL 12 to 19"

/* Leaves the rest of `control` alone unless the file can be read, and is one of those servers'. */
void pg_control_read(const struct directory *data_directory, struct pg_control *control);
