/* Tells a relation's file by its path from the data directory. The daemon uses this too. */
#pragma once

#include <fnmatch.h>
#include <stdbool.h>
#include <stddef.h>

/* Temporary tables do not count. Each part begins with a fixed character, so none can be "..". */
static inline bool is_relation_path(const char *path)
{
    static const char *const patterns[] = {"base/[0-9]*/[0-9]*", "global/[0-9]*",
                                           "pg_tblspc/[0-9]*/PG_*/[0-9]*/[0-9]*"};

    for (size_t i = 0; i < sizeof(patterns) / sizeof(*patterns); i++)
        if (fnmatch(patterns[i], path, FNM_PATHNAME) == 0)
            return true;
    return false;
}
