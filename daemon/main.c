#include <getopt.h>

#include "base/cleanup.h"
#include "daemon/host/log.h"
#include "manager.h"

#define EXIT_USAGE 2

static const char usage[] =
    "Usage: ckptd [--config FILE] [--check-config | --dump-config] [--verbose]\n"
    "Paces PostgreSQL's checkpoints to what the disk can take. Runs in the foreground.\n"
    "\n"
    "  --config FILE    instead of " CKPTD_CONFIG "\n"
    "                   (FILE.d/*.ini is read after it)\n"
    "  --check-config   check the settings and the directories, and exit\n"
    "  --dump-config    print the effective settings, and exit\n"
    "  --verbose        show what libbpf says while the probes load\n"
    "  --help, --version\n";

static void name_valid_files(const char *path, const struct drop_ins *drop_ins)
{
    log_at(LOG_INFO, "%s is valid", path);
    for (size_t i = 0; i < drop_ins->count; i++)
        log_at(LOG_INFO, "%s is valid", drop_ins->paths[i]);
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'},
        {"check-config", no_argument, NULL, 'k'},
        {"dump-config", no_argument, NULL, 'd'},
        {"verbose", no_argument, NULL, 'v'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    const char *path = CKPTD_CONFIG;
    bool check = false, dump = false, verbose = false;

    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'h' || option == 'V') {
            fputs(option == 'h' ? usage : "ckptd " CKPTD_VERSION "\n", stdout);
            return EXIT_SUCCESS;
        }
        if (option == '?') {
            fputs("Try ckptd --help.\n", stderr);
            return EXIT_USAGE;
        }
        path = option == 'c' ? optarg : path;
        check |= option == 'k';
        dump |= option == 'd';
        verbose |= option == 'v';
    }
    if (optind < argc)
        return log_failure(EXIT_USAGE, "unexpected \"%s\"; try ckptd --help", argv[optind]);

    struct config config = {0};
    CLEANUP(free_memory) char *error = config_read(path, &config);
    /* A data directory that is missing or hangs must not keep the daemon from the others. */
    if (!error && check)
        error = config_check_directories(&config, path);
    else if (!error && !dump)
        error = config_check_own_directories(&config, path);
    if (!error && !check && !dump)
        return manager_run(path, &config, verbose) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;

    if (!error && dump)
        config_dump(&config, stdout);
    else if (!error)
        name_valid_files(path, &config.drop_ins);
    config_free(&config);
    if (error)
        return log_failure(EXIT_FAILURE, "%s", error);
    return fflush(stdout) == 0 ? EXIT_SUCCESS
                               : log_failure(EXIT_FAILURE, "cannot write the output");
}
