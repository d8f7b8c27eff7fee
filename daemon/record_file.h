/* One kind's pair of files in the archive. All of this can block. */
#pragma once

#include "archive.h"

/* Adds whole lines, or nothing. Returns a negative errno, or zero. */
int record_file_append(const char *directory, enum record_kind kind, const char *lines);

/* Also looks at `unsaved` lines, which may be NULL. Damaged ones are passed over. */
int record_file_search(const char *directory, const struct query *query, const char *unsaved,
                       json_t *records, bool *has_more);
