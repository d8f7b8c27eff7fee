/* ckptd.ini. Functions that can fail return NULL, or a new string: "file:line: cause". */
#pragma once

#include "settings.h"

#define MAX_CLUSTERS   128
#define MAX_NAME_BYTES 64

struct config_section {
    char name[MAX_NAME_BYTES]; /* a cluster's */
    struct settings settings;
    int line;
    int key_lines[SETTING_COUNT]; /* zero where the key was not given */
};

struct config {
    struct config_section daemon;
    struct config_section *clusters;
    size_t cluster_count;
};

/* On failure there is nothing to free in `config`. */
char *config_read(const char *path, struct config *config);
char *config_parse(FILE *file, const char *path, struct config *config);

/* Each data directory must exist and be named once, and the daemon's own must be possible. */
char *config_check_directories(const struct config *config, const char *path);

void config_dump(const struct config *config, FILE *out);
void config_free(struct config *config);
