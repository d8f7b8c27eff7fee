/*
 * A directory of a cluster's, and the only way in which the daemon reaches files there. The
 * cluster's user controls what is in it, so nothing found there is trusted. All of this can block.
 */
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include "cgroup.h"
#include "core/measure/backlog.h"

struct directory {
    char *path; /* as the cluster sees it */
    pid_t pid;  /* whose root directory the path starts from; zero for our own */
    uid_t owner;
    bool is_wal, is_tablespace;

    struct file_id id;
    dev_t disk;
    bool is_ext4, is_xfs;
    const char *filesystem;          /* its name, or NULL if it is none that ckptd knows */
    const char *unusable_filesystem; /* what to call it, if writeback cannot be steered there */

    struct io_limit io_limit; /* the cluster's, on that disk */
};

/* Fills in the second group of fields from the first. (uid_t)-1 accepts any owner, and notes it. */
int directory_resolve(struct directory *dir);

/* Returns an O_PATH descriptor, or -ESTALE if the path now leads to another directory. */
int directory_open(const struct directory *dir);

/* A tablespace's link may lead anywhere, and only the PG_* directories there are PostgreSQL's. */
bool directory_may_hold(const struct directory *dir, const char *path);

/* For reading its entries. `path` is below `place_fd`, and no link is followed. */
int directory_open_below(int dir_fd, const char *path);

/*
 * Returns an O_PATH descriptor, which leaves the file untouched. It is -ENOENT unless it is a
 * regular file of the cluster's user, with that inode unless it is zero, reached through no link,
 * at a path that the directory may hold.
 */
int directory_find_file(const struct directory *dir, int dir_fd, const char *path, uint64_t inode,
                        uint64_t *size);

/* Opens that read-only. */
int directory_open_found(int handle);

/* Both at once. */
int directory_open_file(const struct directory *dir, int dir_fd, const char *path, uint64_t inode,
                        uint64_t *size);

/* The path from the data directory, as a new string. */
char *directory_path_in_cluster(const struct directory *dir, const char *path);

bool directory_is_relation(const struct directory *dir, const char *path);
bool directory_is_spill(const struct directory *dir, const char *path);

/* PostgreSQL never syncs these, and usually deletes them before the kernel would write them. */
bool is_temporary_file(const char *path);

/* Is that negative errno for want of memory or the like, so that another try may succeed? */
bool is_shortage(int error);
