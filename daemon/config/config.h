/*
 * ckptd.ini and its drop-in files. Functions that can fail return NULL, or a new string:
 * "file:line: cause".
 */
#pragma once

#include "drop_ins.h"
#include "settings.h"

#define MAX_CLUSTERS   128
#define MAX_NAME_BYTES 64

struct config_origin {
    const char *drop_in; /* NULL for the main file */
    int line;
};

struct config_value {
    char *text; /* NULL where the key was not given */
    struct config_origin origin;
};

struct config_section {
    char name[MAX_NAME_BYTES]; /* a cluster's */
    struct settings settings;
    struct config_origin header;               /* the last, if several files have one */
    struct config_value values[SETTING_COUNT]; /* in the order of settings_table */
};

struct config {
    struct config_section daemon;
    struct config_section *clusters;
    size_t cluster_count;
    struct drop_ins drop_ins;
};

/* Reads `path`, and then its drop-in files. On failure there is nothing to free in `config`. */
char *config_read(const char *path, struct config *config);

/* The same for one open file, with no drop-ins. */
char *config_parse(FILE *file, const char *path, struct config *config);

/* The daemon's own two directories must be there, or be possible to create. */
char *config_check_own_directories(const struct config *config, const char *path);

/* That, and each data directory must exist and be named once. It waits for a mount that hangs. */
char *config_check_directories(const struct config *config, const char *path);

void config_dump(const struct config *config, FILE *out);
void config_free(struct config *config);
