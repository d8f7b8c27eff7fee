/* Finds the files in FILE.d that are read after the configuration FILE. */
#pragma once

#include <stddef.h>

/* A reload reads them all in the event loop, so their number is bounded. */
#define MAX_DROP_INS 256

struct drop_ins {
    char **paths; /* in byte order */
    size_t count;
};

/* Returns NULL, or a new string that says why not. Free `found` in either case. */
char *drop_ins_find(const char *config_path, struct drop_ins *found);
void drop_ins_free(struct drop_ins *found);
