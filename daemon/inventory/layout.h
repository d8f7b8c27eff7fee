/* Finds where a cluster's directories are. That can block, so discovery.c makes jobs of it. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/host/directory.h"
#include "daemon/host/processes.h"

/* The data directory, pg_wal and the tablespaces. */
#define MAX_DIRECTORIES 64

struct layout {
    char name[MAX_NAME_BYTES]; /* empty if it was discovered */
    char *data_directory;
    char *identity;         /* of a discovered one; the same after a reboot */
    struct directory *dirs; /* the data directory first; none if that is out of reach */
    size_t dir_count;
    pid_t checkpointer;                    /* zero if none runs */
    char program[PROCESS_NAME_BYTES];      /* the name of that process */
    char memory_cgroup[CGROUP_PATH_BYTES]; /* empty unless its memory is limited */
    char *problem;
};

struct postmaster {
    pid_t pid;
    const char *program;
    struct file_id id; /* of the directory that it works in */
    char *directory;
};

/* What /proc shows. Taking it waits for no cluster's filesystem. */
struct census {
    struct processes processes;
    struct postmaster *postmasters;
    size_t postmaster_count;
    char *problem; /* why a search may miss a cluster */
    int error;     /* if no process could be listed */
};

void census_take(struct census *census);
void census_free(struct census *census);

/* These two fill in an empty layout, and hang if a mount does. */
void layout_resolve(struct layout *layout, const char *data_directory, const struct census *census);

/* The layout stays empty unless a postmaster works in that directory, and it is a cluster's. */
void layout_discover(struct layout *layout, struct file_id directory, const struct census *census);

/* Has it that directory, unchanged in every way? */
bool layout_has(const struct layout *layout, const struct directory *dir);

/* Leaves it empty. */
void layout_free(struct layout *layout);
