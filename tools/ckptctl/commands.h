/* Each command is in a file of its own. This is what they have in common. */
#pragma once

#include <jansson.h>

#include "options.h"

struct command {
    const char *name;
    const char *operand; /* its name, if the command takes one */
    const char *summary, *details, *example;
    unsigned options;                          /* besides those that every command takes */
    int (*run)(const struct options *options); /* returns the exit status */
    int trouble_status;                        /* if set, for misuse and for a lack of memory */
};

extern const struct command status_command, watch_command, files_command, history_command,
    stalls_command, doctor_command, report_command, pause_command, resume_command, reload_command,
    clear_command, check_command, metrics_command, trace_command, replay_command;

#define TAKES_PERIOD (TAKES(OPTION_CLUSTER) | TAKES(OPTION_SINCE) | TAKES(OPTION_UNTIL))

/* For that method, and the cluster if one was given. */
json_t *request_about(const struct options *options, const char *method);

/* Leaves only the given cluster and its devices. Returns NULL, or a new string if it is absent. */
char *narrow_status(const struct options *options, json_t *status);

/* It may change the page, an array of records with the oldest first. */
typedef void page_handler(json_t *page, void *context);

/*
 * Hands over the latest `limit` of the period's records, or all if that is zero. The latest page
 * comes first. Returns NULL, or a new string that says what failed.
 */
char *fetch_pages(const struct options *options, const char *method, const char *key,
                  uint64_t limit, page_handler *handle, void *context);

/* These return NULL on failure, and set `*error` to a new string. */
json_t *fetch_status(const struct options *options, char **error);

/* All that fetch_pages gives, in one array with the oldest first. */
json_t *fetch_records(const struct options *options, const char *method, const char *key,
                      uint64_t limit, char **error);

/* These print the error instead. The first takes over `request`. */
json_t *ask(const struct options *options, json_t *request);
json_t *ask_status(const struct options *options);

/* The latest 20, unless there is a period or a limit, or the output is for a program. */
uint64_t records_wanted(const struct options *options); /* zero for all */
json_t *ask_records(const struct options *options, const char *method, const char *key);
