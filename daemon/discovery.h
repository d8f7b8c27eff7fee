/* Finds clusters and their directories. It can block, so it is a worker's job. */
#pragma once

#include "config.h"
#include "place.h"

/* The data directory, pg_wal and the tablespaces. */
#define MAX_PLACES 64

struct site {
    char name[MAX_NAME_BYTES]; /* empty if it was discovered */
    char *data_directory;
    char *identity;       /* of a discovered one; the same after a reboot */
    struct place *places; /* the data directory first; none if that is out of reach */
    size_t place_count;
    pid_t checkpointer; /* zero if none runs */
    char *problem;
};

struct discovery {
    bool search; /* for running clusters, besides resolving the sites given */
    struct site *sites;
    size_t site_count;
    char *problem;
};

/* Sets out what to look for: the configured clusters or, if there are none, all that run. */
void discovery_prepare(struct discovery *discovery, const struct config *config);

void discovery_run(struct discovery *discovery);
void discovery_free(struct discovery *discovery);
