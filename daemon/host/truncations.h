/*
 * Once ext4 has emptied a file, the next close() writes it back and drops any error, so the daemon
 * must not open it. Without probes, the sign of that is a file that has shrunk between two
 * listings. A checkpoint that began afterwards syncs the file and closes it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

struct file_size {
    uint64_t inode, bytes;
    uint32_t birth_nsec; /* tells it from an earlier file with that inode */
    uint32_t safe_from;  /* a count of checkpoints */
};

/* The zero value knows no file. */
struct truncations {
    struct file_size *known, *fresh; /* of the last listing, by inode; and of the running one */
    size_t known_count, fresh_count;
};

/* False if the file must not be opened. */
bool truncations_note(struct truncations *truncations, const struct statx *file,
                      uint64_t checkpoints);

/* A listing that is not whole has missed files, so the one before it stands. */
void truncations_end_listing(struct truncations *truncations, bool is_whole);

void truncations_free(struct truncations *truncations);
