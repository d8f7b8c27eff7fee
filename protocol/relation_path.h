/* Tells a file's kind by its path from the data directory. The daemon uses this too. */
#pragma once

#include <fnmatch.h>
#include <stdbool.h>

/* Each part of a pattern begins with a fixed character, so none can be "..". */
static inline bool path_matches(const char *path, const char *pattern)
{
    return fnmatch(pattern, path, FNM_PATHNAME) == 0;
}

/* Temporary tables do not count. */
static inline bool is_relation_path(const char *path)
{
    return path_matches(path, "base/[0-9]*/[0-9]*") || path_matches(path, "global/[0-9]*") ||
           path_matches(path, "pg_tblspc/[0-9]*/PG_*/[0-9]*/[0-9]*");
}

/* What one backend's sort, hash or cursor has spilled. */
static inline bool is_spill_path(const char *path)
{
    return path_matches(path, "base/pgsql_tmp/pgsql_tmp*") ||
           path_matches(path, "pg_tblspc/[0-9]*/PG_*/pgsql_tmp/pgsql_tmp*");
}
