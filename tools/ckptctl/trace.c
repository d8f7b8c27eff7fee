#include <signal.h>
#include <sys/time.h>

#include "base/cleanup.h"
#include "commands.h"
#include "output.h"
#include "tools/client/client.h"

static volatile sig_atomic_t is_over;

static void on_signal(int number)
{
    is_over = true;
}

/* With no SA_RESTART, a signal ends the read that it interrupts. */
static void end_on_signals(uint64_t after_usec)
{
    static const int signals[] = {SIGALRM, SIGINT, SIGTERM};
    struct timeval after = {(time_t)(after_usec / 1000000), (suseconds_t)(after_usec % 1000000)};

    for (size_t i = 0; i < LENGTH(signals); i++)
        sigaction(signals[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = after}, NULL);
}

static int run(const struct options *options)
{
    CLEANUP(free_memory) char *error = NULL;
    CLEANUP(close_file) FILE *stream = client_open(options->socket, request_for("trace"), &error);

    end_on_signals(options->for_usec);
    while (!error && !is_over && !ferror(stdout)) {
        json_auto_t *line = client_read(options->socket, stream, &error);
        if (line) {
            print_json(line);
        } else if (errno == EAGAIN || errno == EINTR) {
            free(error); /* with no cluster to watch, there is nothing to send */
            error = NULL;
        }
    }
    return error ? complain("%s", error) : EXIT_SUCCESS;
}

const struct command trace_command = {
    .name = "trace",
    .summary = "record all that the controller sees, to be replayed",
    .details = "Prints every sample that the controller and the verdicts are given, as lines of "
               "JSON, until Ctrl-C. A trace has the names of devices, clusters and busy processes, "
               "and no data or path.",
    .example = "ckptctl trace --for 8h | gzip > night.trace.gz",
    .options = TAKES(OPTION_FOR),
    .run = run,
};
