/* What a cluster's pg_control says of its latest checkpoint. Reading it can block. */
#pragma once

#include "directory.h"

struct pg_control {
    uint64_t changed_usec; /* the file's time; zero if it has never been read */
    uint64_t system_id;
    uint64_t redo_lsn;
    bool is_standby;
    uint64_t start_usec; /* a whole second; zero on a standby, where it is the primary's */
};

/* Leaves `control` alone unless the file can be read, and is one of PostgreSQL 12 to 18's. */
void pg_control_read(const struct directory *data_directory, struct pg_control *control);
