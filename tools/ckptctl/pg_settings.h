/* A cluster's settings, as its files have them and as its server is running with them. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* The values are strings, in each setting's base unit. Whatever could not be read is NULL. */
struct pg_settings {
    const char *why_unread;
    char *error; /* what the server has against its files */
    json_t *filed;
    json_t *running; /* for each name, its row of pg_settings */
    json_t *statistics;
    bool is_under_patroni;
};

struct pg_settings pg_settings_read(const json_t *cluster);
void pg_settings_free(struct pg_settings *settings);

/* The running value, or else the files', or else an empty one. */
const char *setting_text(const struct pg_settings *settings, const char *name);
double setting_number(const struct pg_settings *settings, const char *name);
bool setting_is(const struct pg_settings *settings, const char *name, const char *value);

/* The file that sets it now, or NULL. */
const char *setting_file(const struct pg_settings *settings, const char *name);

/* A new string: a sentence that says how to give it that value, so that nothing overrides it. */
char *setting_change(const struct pg_settings *settings, const char *name, const char *value);
