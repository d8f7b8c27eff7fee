#include "fixture.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "daemon/host/log.h"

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
    char *text = format_message("[daemon]\nruntime_dir = %s\nstate_dir = %s\nprobes = off\n"
                                "[cluster fuzz]\ndata_directory = %s\n",
                                top, top, top);
    CLEANUP(close_file) FILE *file = must(fmemopen(text, strlen(text), "r"));

    /* There is no such file, so a reload changes nothing. */
    struct config config = {0};
    bool started = chdir(top) == 0 && !config_parse(file, "ckptd.ini", &config) &&
                   manager_start(&m, "ckptd.ini", &config, false) == 0;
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
