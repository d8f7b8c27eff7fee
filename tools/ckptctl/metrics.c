#include "base/cleanup.h"
#include "commands.h"
#include "output.h"
#include "protocol/json.h"
#include "tools/client/client.h"
#include "tools/metrics/samples.h"
#include "tools/metrics/text.h"

/* print_json keeps six digits, which is too few for a counter of seconds or for a date. */
static void print_exactly(json_t *families)
{
    json_auto_t *all = OBJECT({"metrics", json_incref(families)});

    json_dumpf(all, stdout, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(METRICS_DIGITS));
    putchar('\n');
}

static int run(const struct options *options)
{
    CLEANUP(free_memory) char *error = NULL;
    json_auto_t *status = client_call(options->socket, request_for("status"), &error);

    /* A misspelt cluster must not pass for a daemon that is down. */
    if (status)
        error = narrow_status(options, status);
    if (status && error)
        return complain("%s", error);

    json_auto_t *families = metrics_of(status);
    if (options->json)
        print_exactly(families);
    else
        metrics_write(stdout, families);
    return status ? EXIT_SUCCESS : complain("%s", error);
}

const struct command metrics_command = {
    .name = "metrics",
    .summary = "the status as Prometheus metrics",
    .details = "Prints what ckptd-exporter serves, in Prometheus's text format. What is not known "
               "is left out. If the daemon does not answer, it prints ckptd_up 0 and exits with 1.",
    .example = "ckptctl metrics | grep ckptd_stalls_total",
    .options = TAKES(OPTION_CLUSTER),
    .run = run,
};
