#include <getopt.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "client.h"
#include "status_text.h"

#define DEFAULT_SOCKET "/run/ckptd/ckptd.sock"
#define EXIT_USAGE     2

static const char usage[] = "Usage: ckptctl [--socket PATH] status [--json]\n"
                            "Shows what ckptd sees, and what it is doing about it.\n"
                            "\n"
                            "  --socket PATH   instead of " DEFAULT_SOCKET "\n"
                            "  --json          print the daemon's answer, for programs\n"
                            "  --help, --version\n"
                            "\n"
                            "Example: ckptctl status --json | jq '.clusters[].dirty_bytes'\n";

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"socket", required_argument, NULL, 's'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    const char *socket_path = DEFAULT_SOCKET;
    bool as_json = false, misused = false;

    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'h' || option == 'V') {
            fputs(option == 'h' ? usage : "ckptctl " CKPTD_VERSION "\n", stdout);
            return EXIT_SUCCESS;
        }
        socket_path = option == 's' ? optarg : socket_path;
        as_json |= option == 'j';
        misused |= option == '?';
    }
    if (misused || optind != argc - 1 || strcmp(argv[optind], "status") != 0) {
        fputs(misused ? "Try ckptctl --help.\n"
                      : "ckptctl: expected the command \"status\"; try ckptctl --help\n",
              stderr);
        return EXIT_USAGE;
    }

    json_auto_t *status = client_call(socket_path, "status");
    if (!status)
        return EXIT_FAILURE;
    if (as_json) {
        json_dumpf(status, stdout, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
        putchar('\n');
    } else {
        status_print(status);
    }
    if (fflush(stdout) != 0) {
        perror("ckptctl: cannot write the output");
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
