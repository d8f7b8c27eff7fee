/* The command line's options, and the one table that says how each is read and described. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum option_id {
    OPTION_CLUSTER,
    OPTION_SINCE,
    OPTION_UNTIL,
    OPTION_LIMIT,
    OPTION_VERDICT,
    OPTION_COUNT,
    OPTION_FOR,
    OPTION_CSV,
    OPTION_WARNING,
    OPTION_CRITICAL,
    OPTION_BACKLOG_WARNING,
    OPTION_BACKLOG_CRITICAL,
    OPTION_NEED_MODULE,
    OPTION_JSON, /* every command takes these */
    OPTION_SOCKET,
    OPTION_HELP,
    OPTION_VERSION,
    OPTIONS
};

#define TAKES(option) (1U << (option))

/* What was not given is zero. */
struct options {
    const char *socket, *cluster, *verdict;
    const char *operand;
    uint64_t since_usec, until_usec; /* since 1970 */
    uint64_t limit, count, for_usec;
    uint64_t warning_usec, critical_usec, backlog_warning_bytes, backlog_critical_bytes;
    bool csv, need_module, json, help, version;
    unsigned given;
};

/* Leaves the operands from argv[optind] on. Returns NULL, or a new string: the first mistake. */
char *options_parse(int argc, char **argv, struct options *options);

const char *option_name(enum option_id id);
void option_describe(enum option_id id);
