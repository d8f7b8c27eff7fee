/*
 * Sweeps files without a map of their dirty pages: with no probes, for what was dirty before they
 * were attached, and after a map was full. Change times say which files; the disk's counters say
 * what each slice found. All of this can block.
 */
#pragma once

#include <time.h>

#include "place.h"

/* No kernel is set to keep a page dirty for longer than this. */
#define OLDEST_DIRTY_SECONDS 900

struct changed_file {
    char *path;
    uint64_t inode;
    uint64_t sparse_bytes; /* its size, if it holds so little that one slice may cover that */
};

struct blind_pass {
    struct changed_file *files;
    size_t file_count, next_file;
    uint64_t offset, slice_bytes;
    uint64_t changed_bytes; /* the files' sizes */
    struct timespec listed_at;
};

/* Lists the files changed since the previous pass began or, if `afresh`, that could be dirty. */
int blind_begin(struct blind_pass *pass, const struct place *place, bool afresh);

struct blind_limits {
    double cost;
    uint64_t bytes;
    uint64_t slice_bytes; /* of a file, for one call to the kernel */
};

bool blind_has_reached(struct blind_limits limits, struct work found);

/* Starts writeback until about that cost or those bytes have been found, and adds it to `found`. */
int blind_advance(struct blind_pass *pass, const struct place *place, int counters_fd,
                  struct blind_limits limits, struct work *found);

bool blind_is_over(const struct blind_pass *pass);

/* Ends the pass and frees its list. The next can still begin from it. */
void blind_free(struct blind_pass *pass);
