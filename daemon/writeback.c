#include "writeback.h"

#include <fcntl.h>

#include "pg/extents.h"

static void leave(struct writeback *writeback, struct range range)
{
    if (!writeback->new_pages.end)
        writeback->new_pages.offset = range.offset;
    writeback->new_pages.end = range.end;
    writeback->new_bytes += range.end - range.offset;
}

/* Either WAIT flag would consume the file's error, and PostgreSQL's fsync would then succeed. */
static int start(int fd, struct range range, struct writeback *writeback)
{
    writeback->has_failed =
        sync_file_range(fd, (off_t)range.offset, (off_t)(range.end - range.offset),
                        SYNC_FILE_RANGE_WRITE) < 0;
    return writeback->has_failed ? -errno : 0;
}

/* A hole is passed over too: a new page could appear in it at any moment. */
int writeback_start(const struct place *place, int fd, struct range range,
                    struct writeback *writeback)
{
    if (place->is_xfs)
        return start(fd, range, writeback);

    for (struct extent extent = {0}; range.offset < range.end; range.offset = extent.end) {
        int r = extent_at(fd, range.offset, range.end, &extent);
        if (r == 0 && extent.kind == EXTENT_WRITTEN)
            r = start(fd, (struct range){range.offset, extent.end}, writeback);
        else if (r == 0 && extent.kind == EXTENT_NEW)
            leave(writeback, (struct range){range.offset, extent.end});
        if (r < 0)
            return r;
    }
    return 0;
}
