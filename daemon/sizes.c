#include "sizes.h"

#include "cleanup.h"

static int compare_inodes(const void *left, const void *right)
{
    const struct file_size *a = left, *b = right;
    return (a->inode > b->inode) - (a->inode < b->inode);
}

bool sizes_note(struct sizes *sizes, const struct statx *file, uint64_t checkpoints)
{
    struct file_size size = {file->stx_ino, file->stx_size, file->stx_btime.tv_nsec, 0};
    const struct file_size *before = sizes->known ? bsearch(&size, sizes->known, sizes->known_count,
                                                            sizeof(size), compare_inodes)
                                                  : NULL;

    /* The first checkpoint to end may have begun before. */
    if (before && before->birth_nsec == size.birth_nsec)
        size.safe_from = size.bytes < before->bytes ? (uint32_t)checkpoints + 2 : before->safe_from;
    sizes->fresh = grow(sizes->fresh, sizes->fresh_count, sizeof(size));
    sizes->fresh[sizes->fresh_count++] = size;
    return checkpoints >= size.safe_from;
}

void sizes_end_listing(struct sizes *sizes, bool is_whole)
{
    if (is_whole && sizes->fresh) {
        qsort(sizes->fresh, sizes->fresh_count, sizeof(*sizes->fresh), compare_inodes);
        free(sizes->known);
        *sizes = (struct sizes){.known = sizes->fresh, .known_count = sizes->fresh_count};
    }
    free(sizes->fresh);
    sizes->fresh = NULL;
    sizes->fresh_count = 0;
}

void sizes_free(struct sizes *sizes)
{
    free(sizes->known);
    free(sizes->fresh);
}
