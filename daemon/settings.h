/* The settings, and the one table that says how each is read and written. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

enum policy {
    POLICY_ADAPTIVE,
    POLICY_OBSERVE
};
enum probes_mode {
    PROBES_AUTO,
    PROBES_ON,
    PROBES_OFF
};

/* [daemon] and [cluster NAME] share this. A cluster inherits what it does not set. */
struct settings {
    char *runtime_dir;
    char *state_dir;
    char *data_directory;
    enum policy policy;
    enum probes_mode probes;
    bool pace_fast_checkpoints;
    uint64_t max_rate; /* in bytes a second, or zero */
};

enum section {
    IN_DAEMON = 1,
    IN_CLUSTER = 2
};

struct setting {
    const char *key;
    unsigned sections;
    const char *fallback; /* NULL if it must be given */
    size_t offset;
    /* Returns NULL, or what the value should have been. */
    const char *(*parse)(const char *text, void *field);
    void (*print)(FILE *out, const void *field);
};

#define SETTING_COUNT 7
extern const struct setting settings_table[SETTING_COUNT];

const char *policy_name(enum policy policy);
void settings_free(struct settings *settings);
