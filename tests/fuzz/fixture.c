#include "fixture.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "daemon/api/api_socket.h"
#include "daemon/host/log.h"
#include "daemon/inventory/discovery.h"
#include "daemon/pacing/pace_socket.h"
#include "daemon/state/names.h"
#include "daemon/state/pauses.h"
#include "daemon/state/write_errors.h"

const char *scratch_directory(void)
{
    static char *path;

    if (!path) {
        path = format_message("%s/ckptd-fuzz.XXXXXX", getenv("TMPDIR") ?: "/var/tmp");
        char *made = mkdtemp(path);
        assert(made);
    }
    return path;
}

struct manager *fixture_daemon(void)
{
    static struct manager m;
    if (m.event)
        return &m;

    const char *top = scratch_directory();
    CLEANUP(free_memory)
    char *text = format_message("[daemon]\nruntime_dir = %s\n[cluster fuzz]\ndata_directory = %s\n",
                                top, top);
    CLEANUP(close_file) FILE *file = must(fmemopen(text, strlen(text), "r"));

    TAILQ_INIT(&m.clusters);
    m.config_path = "ckptd.ini"; /* there is none, so a reload changes nothing */
    m.probes_reason = "none are loaded";
    bool started = chdir(top) == 0 && !config_parse(file, "ckptd.ini", &m.config) &&
                   sd_event_new(&m.event) >= 0 && capacity_open(m.event, top, &m.store) == 0 &&
                   pauses_open(&m) == 0 && names_open(&m) == 0 && halts_open(&m) == 0 &&
                   history_open(m.event, top, &m.history) == 0 && pace_socket_open(&m) == 0 &&
                   api_socket_open(&m) == 0 && discovery_open(&m) == 0;
    assert(started);
    return &m;
}

int fixture_connect(const char *name, int type)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "%s/%s",
             fixture_daemon()->config.daemon.settings.runtime_dir, name);
    int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int r = connect(fd, (struct sockaddr *)&address, sizeof(address));
    assert(r == 0);
    return fd;
}

void fixture_settle(void)
{
    while (sd_event_run(fixture_daemon()->event, 0) > 0)
        continue;
}
