#include "truncations.h"

#include "base/cleanup.h"

static int compare_inodes(const void *left, const void *right)
{
    const struct file_size *a = left, *b = right;
    return (a->inode > b->inode) - (a->inode < b->inode);
}

bool truncations_note(struct truncations *truncations, const struct statx *file,
                      uint64_t checkpoints)
{
    struct file_size size = {file->stx_ino, file->stx_size, file->stx_btime.tv_nsec, 0};
    const struct file_size *before =
        truncations->known ? bsearch(&size, truncations->known, truncations->known_count,
                                     sizeof(size), compare_inodes)
                           : NULL;

    /* The first checkpoint to end may have begun before. */
    if (before && before->birth_nsec == size.birth_nsec)
        size.safe_from = size.bytes < before->bytes ? (uint32_t)checkpoints + 2 : before->safe_from;
    truncations->fresh = grow(truncations->fresh, truncations->fresh_count, sizeof(size));
    truncations->fresh[truncations->fresh_count++] = size;
    return checkpoints >= size.safe_from;
}

void truncations_end_listing(struct truncations *truncations, bool is_whole)
{
    if (is_whole && truncations->fresh) {
        qsort(truncations->fresh, truncations->fresh_count, sizeof(*truncations->fresh),
              compare_inodes);
        free(truncations->known);
        *truncations = (struct truncations){.known = truncations->fresh,
                                            .known_count = truncations->fresh_count};
    }
    free(truncations->fresh);
    truncations->fresh = NULL;
    truncations->fresh_count = 0;
}

void truncations_free(struct truncations *truncations)
{
    free(truncations->known);
    free(truncations->fresh);
}
