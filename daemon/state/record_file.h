/* One kind's pair of files in the history. All of this can block. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum record_kind {
    RECORD_CHECKPOINT,
    RECORD_STALL,
    RECORD_POINT,
    RECORD_KINDS
};

/* Of its file, and of the array in a reply. */
const char *record_kind_name(enum record_kind kind);

/* The latest `limit` records that match. */
struct query {
    enum record_kind kind;
    const char *cluster; /* or NULL */
    uint64_t since_usec, until_usec;
    uint64_t before_id; /* only those stored before this one; or zero */
    uint64_t limit;
};

/* Adds whole lines, or nothing. Returns a negative errno, or zero. */
int record_file_append(const char *directory, enum record_kind kind, const char *lines);

/* One for each client that the socket allows. */
#define BOOKMARKS 64

/*
 * Where the latest pages began, so that the page before each is found without a search. Ids cannot
 * be bisected instead: they fall if the clock was set back between two runs. Start with zeros.
 */
struct bookmarks {
    struct bookmark {
        uint64_t id;
        ino_t inode; /* which a rotation keeps; zero for the unsaved lines */
        off_t offset;
    } ring[BOOKMARKS];
    size_t count;
};

/* Also looks at `unsaved` lines, which may be NULL. Damaged lines count for nothing. */
int record_file_search(const char *directory, const struct query *query, const char *unsaved,
                       struct bookmarks *bookmarks, json_t *records, bool *has_more);
