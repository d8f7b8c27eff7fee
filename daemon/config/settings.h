/* The settings, and the one table that says how each is read and written. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "core/policy/policy.h"

enum probes_mode {
    PROBES_AUTO,
    PROBES_ON,
    PROBES_OFF
};

const char *probes_mode_name(enum probes_mode mode);

/* [daemon] and [cluster NAME] share this. A cluster inherits what it does not set. */
struct settings {
    char *runtime_dir;
    char *state_dir;
    char *data_directory;
    unsigned policy; /* a set */
    enum probes_mode probes;
    enum fast_pacing pace_fast_checkpoints;
    uint64_t max_rate;              /* in bytes a second, or zero */
    uint64_t commit_latency_target; /* in microseconds */
    struct policy_settings policy_settings;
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

#define SETTING_COUNT 11
extern const struct setting settings_table[SETTING_COUNT];

struct policy_list {
    char text[96];
};

/* As it is written in ckptd.ini. */
struct policy_list policies_as_text(unsigned set);

void settings_free(struct settings *settings);
