/*
 * Scans files without a map of their dirty pages: with no probes, for what was dirty before they
 * were attached, and after a map was full. Change times say which files; the disk's counters say
 * what each range found. All of this can block.
 */
#pragma once

#include "probes.h"
#include "truncations.h"
#include "writeback.h"

/* No kernel is set to keep a page dirty for longer than this. */
#define OLDEST_DIRTY_SECONDS 900

struct changed_file {
    char *path;
    uint64_t inode, bytes;
    bool holds_little; /* so that one range may cover all of it */
};

struct scan {
    struct changed_file *files;
    size_t file_count, next_file;
    uint64_t offset, range_bytes;
    uint64_t changed_bytes; /* the files' sizes */
    uint64_t left_bytes;    /* that it has had to leave, at most */
    double listed_seconds;  /* since 1970 */
    struct truncations truncations;

    char unlisted[RELATIVE_PATH_BYTES]; /* the first directory that could not be, */
    int unlisted_error;                 /* and why; or zero */
};

/*
 * Lists the files changed since the previous scan began or, if `afresh`, that could be dirty.
 * `checkpoints` is the cluster's count of them.
 */
int scan_begin(struct scan *scan, const struct directory *dir, uint64_t checkpoints, bool afresh);

struct scan_limits {
    double cost;
    uint64_t bytes;
    uint64_t range_bytes; /* of a file, for one call to the kernel */
};

bool scan_has_reached(struct scan_limits limits, struct work found);

#define MAX_NEW_FILES 32

/* Some of a scan, and what came of it. */
struct scan_stride {
    struct probes *probes;
    struct disk_statistics statistics;
    struct scan_limits limits;
    bool takes_new_pages; /* of relations, which then count as found */

    struct work found;
    struct {
        char path[RELATIVE_PATH_BYTES];
        uint64_t inode;
        struct range range;
    } new_files[MAX_NEW_FILES];
    size_t new_file_count;
    char failed_path[RELATIVE_PATH_BYTES]; /* if the error is a write's */
};

/* Starts writeback until about the limits have been found. */
int scan_advance(struct scan *scan, const struct directory *dir, struct scan_stride *stride);

bool scan_is_over(const struct scan *scan);

/* Ends the scan and frees its list. The next can still begin from it. */
void scan_end(struct scan *scan);
void scan_free(struct scan *scan);
