/*
 * Which parts of a file have their blocks on the disk already. Writing the rest back makes the
 * filesystem allocate, and if ext4 cannot, it discards the pages and tells only the caller. So the
 * daemon and the module both ask before they decide who starts a write.
 */
#pragma once

#include <errno.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/ioctl.h>

enum extent_kind {
    EXTENT_HOLE,
    EXTENT_NEW, /* delayed, or fallocated and never written */
    EXTENT_WRITTEN
};

struct extent {
    enum extent_kind kind;
    uint64_t end;
};

/* Any flag but these means that a write may have to allocate. */
static inline enum extent_kind extent_kind_of(uint32_t flags)
{
    const uint32_t plain = FIEMAP_EXTENT_LAST | FIEMAP_EXTENT_MERGED;

    return flags & ~plain ? EXTENT_NEW : EXTENT_WRITTEN;
}

/* What lies at `offset`, and how far towards `end` that goes on. Returns a negative errno, or 0. */
static inline int extent_at(int fd, uint64_t offset, uint64_t end, struct extent *extent)
{
    enum {
        AT_ONCE = 8
    };
    union {
        struct fiemap map;
        char room[sizeof(struct fiemap) + AT_ONCE * sizeof(struct fiemap_extent)];
    } query = {.room = {0}};
    const struct fiemap_extent *found = query.map.fm_extents;

    query.map.fm_start = offset;
    query.map.fm_length = end - offset;
    query.map.fm_extent_count = AT_ONCE;
    if (ioctl(fd, FS_IOC_FIEMAP, &query.map) < 0)
        return -errno;

    uint32_t count = query.map.fm_mapped_extents;
    if (count == 0 || found[0].fe_logical > offset) {
        *extent = (struct extent){EXTENT_HOLE, count ? found[0].fe_logical : end};
    } else {
        *extent = (struct extent){extent_kind_of(found[0].fe_flags), offset};
        for (uint32_t i = 0; i < count && found[i].fe_logical <= extent->end &&
                             extent_kind_of(found[i].fe_flags) == extent->kind;
             i++)
            extent->end = found[i].fe_logical + found[i].fe_length;
    }
    if (extent->end > end)
        extent->end = end;
    return extent->end > offset ? 0 : -EPROTO;
}

/* False also if that cannot be told. */
static inline bool extents_are_written(int fd, uint64_t offset, uint64_t end)
{
    struct extent extent = {EXTENT_WRITTEN, offset};

    while (extent.kind == EXTENT_WRITTEN && extent.end < end)
        if (extent_at(fd, extent.end, end, &extent) < 0)
            return false;
    return extent.kind == EXTENT_WRITTEN;
}
