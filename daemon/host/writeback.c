#include "writeback.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "protocol/extents.h"

/* The kernel writes a folio as a whole, and ext4 makes none larger than this. */
static uint64_t largest_folio_bytes(void)
{
    return getpagesize() == BLOCK_BYTES ? FOLIO_CHUNKS * CHUNK_BYTES : 2048 * BLOCK_BYTES;
}

/* Returns 1 or 0, or a negative errno. */
static int has_new_pages(int fd, struct range range)
{
    for (struct extent extent = {0}; range.offset < range.end; range.offset = extent.end) {
        int r = extent_at(fd, range.offset, range.end, &extent);
        if (r < 0 || extent.kind == EXTENT_NEW)
            return r < 0 ? r : 1;
    }
    return 0;
}

static void leave(struct writeback *writeback, struct range range)
{
    if (!writeback->left.end)
        writeback->left.offset = range.offset;
    writeback->left.end = range.end;
}

/* Either WAIT flag would consume the file's error, and PostgreSQL's fsync would then succeed. */
static int start(int fd, struct range range, struct writeback *writeback)
{
    writeback->has_failed =
        sync_file_range(fd, (off_t)range.offset, (off_t)(range.end - range.offset),
                        SYNC_FILE_RANGE_WRITE) < 0;
    return writeback->has_failed ? -errno : 0;
}

/* Starts written blocks, apart from those that could share a folio with a new page. */
static int start_written(int fd, struct range range, struct writeback *writeback)
{
    uint64_t folio_bytes = largest_folio_bytes();
    int r = 0;

    for (uint64_t folio = range.offset - range.offset % folio_bytes; r >= 0 && folio < range.end;
         folio += folio_bytes) {
        struct range part = {MAX(folio, range.offset), MIN(folio + folio_bytes, range.end)};
        r = has_new_pages(fd, (struct range){folio, folio + folio_bytes});
        if (r == 0)
            r = start(fd, part, writeback);
        else if (r > 0)
            leave(writeback, part);
    }
    return MIN(r, 0);
}

/* A hole is passed over too: a new page could appear in it at any moment. */
int writeback_start(const struct directory *dir, int fd, struct range range,
                    struct writeback *writeback)
{
    if (dir->is_xfs)
        return start(fd, range, writeback);

    for (struct extent extent = {0}; range.offset < range.end; range.offset = extent.end) {
        int r = extent_at(fd, range.offset, range.end, &extent);
        struct range part = {range.offset, extent.end};
        if (r == 0 && extent.kind == EXTENT_WRITTEN) {
            r = start_written(fd, part, writeback);
        } else if (r == 0 && extent.kind == EXTENT_NEW) {
            leave(writeback, part);
            writeback->new_bytes += part.end - part.offset;
        }
        if (r < 0)
            return r;
    }
    return 0;
}
