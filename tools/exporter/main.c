/* The network port is here, in a process without privileges, so that the daemon needs none. */
#include <getopt.h>
#include <signal.h>
#include <string.h>
#include <sys/un.h>

#include "address.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "http.h"
#include "say.h"
#include "tools/client/client.h"

#define DEFAULT_LISTEN "127.0.0.1:19187"
#define EXIT_USAGE     2

struct options {
    union address address;
    const char *socket_path;
    bool help, version;
};

static void print_help(void)
{
    printf("Usage: ckptd-exporter [OPTION...]\n"
           "Serves ckptd's metrics to Prometheus, at /metrics. It needs no privilege but the\n"
           "group ckptd, and has neither TLS nor passwords.\n\n"
           "  --listen ADDRESS:PORT     instead of " DEFAULT_LISTEN "\n"
           "  --socket PATH             instead of " DEFAULT_SOCKET "\n"
           "  --help                    print this\n"
           "  --version                 print ckptd-exporter's version\n\n"
           "It takes %d connections at a time, closes one that is idle for %d s, and gives\n"
           "ckptd_up 0 if the daemon does not answer within %d s.\n\n"
           "Example: ckptd-exporter --listen '[::1]:19187'\n",
           HTTP_CONNECTIONS, HTTP_IDLE_SECONDS, SCRAPE_SECONDS);
}

/* Returns NULL, or a new string that says what is wrong. */
static char *parse_options(int argc, char **argv, struct options *options)
{
    static const struct option known[] = {{"listen", required_argument, NULL, 'l'},
                                          {"socket", required_argument, NULL, 's'},
                                          {"help", no_argument, NULL, 'h'},
                                          {"version", no_argument, NULL, 'V'},
                                          {0}};
    const char *listen = DEFAULT_LISTEN;

    *options = (struct options){.socket_path = DEFAULT_SOCKET};
    for (int id, at = optind; (id = getopt_long(argc, argv, "+:h", known, NULL)) != -1; at = optind)
        if (id == 'l')
            listen = optarg;
        else if (id == 's')
            options->socket_path = optarg;
        else if (id == 'h')
            options->help = true;
        else if (id == 'V')
            options->version = true;
        else
            return id == ':' ? format_message("%s needs a value", argv[at])
                             : format_message("unknown option %s", argv[at]);

    if (optind < argc)
        return format_message("unexpected \"%s\"", argv[optind]);
    if (!address_parse(listen, &options->address))
        return format_message(
            "--listen must be a numeric address and a port, such as " DEFAULT_LISTEN
            " or [::1]:19187, not \"%s\"",
            listen);

    size_t length = strlen(options->socket_path);
    if (length == 0 || length >= sizeof((struct sockaddr_un){0}.sun_path))
        return format_message("--socket must be a path of 1 to 107 bytes");
    return NULL;
}

static int serve(struct options *options)
{
    struct scraper scraper = {.socket_path = options->socket_path,
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    sigset_t endings;
    int ending;

    /* Before there are threads: they inherit the mask, and would race to seed the hash. */
    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGINT);
    pthread_sigmask(SIG_BLOCK, &endings, NULL);
    signal(SIGPIPE, SIG_IGN);
    json_object_seed(0);
    client_timeout_seconds = SCRAPE_SECONDS;

    int listener = address_listen(&options->address);
    CLEANUP(free_memory) char *where = address_as_text(&options->address);
    if (listener < 0) {
        say("cannot listen on %s: %s; choose another with --listen", where, strerror(-listener));
        return EXIT_FAILURE;
    }
    struct MHD_Daemon *server = http_start(listener, &scraper);
    if (!server) {
        say("cannot start the HTTP server: %s", strerror(errno));
        return EXIT_FAILURE;
    }

    say("serving http://%s/metrics", where);
    sigwait(&endings, &ending);
    MHD_stop_daemon(server);
    free(scraper.problem);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct options options;
    CLEANUP(free_memory) char *mistake = parse_options(argc, argv, &options);

    if (options.help) {
        print_help();
    } else if (options.version) {
        puts("ckptd-exporter " CKPTD_VERSION);
    } else if (mistake) {
        say("%s; try ckptd-exporter --help", mistake);
        return EXIT_USAGE;
    } else {
        return serve(&options);
    }
    if (fflush(stdout) == 0)
        return EXIT_SUCCESS;
    say("cannot write the output: %s", strerror(errno));
    return EXIT_FAILURE;
}
