#include "manager.h"

#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <systemd/sd-daemon.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/api/api_socket.h"
#include "daemon/diagnosis/checkpoint_log.h"
#include "daemon/diagnosis/commits.h"
#include "daemon/diagnosis/slow_fsyncs.h"
#include "daemon/host/log.h"
#include "daemon/host/seccomp.h"
#include "daemon/inventory/cluster.h"
#include "daemon/inventory/device.h"
#include "daemon/inventory/discovery.h"
#include "daemon/pacing/losses.h"
#include "daemon/pacing/pace_socket.h"
#include "daemon/pacing/snapshot.h"
#include "daemon/pacing/step.h"
#include "daemon/state/locks.h"
#include "daemon/state/names.h"
#include "daemon/state/pauses.h"
#include "daemon/state/write_errors.h"
#include "own_directories.h"
#include "protocol/json.h"

#define IDLE_STEP_USEC (250 * USEC_PER_MSEC)

/* Of all that explains. A step is seldom on the dot, and this makes them about a second apart. */
#define TICK_USEC (950 * USEC_PER_MSEC)

/* A long answer from the history takes megabytes, which malloc would keep for good. */
#define TRIM_USEC (5 * USEC_PER_SEC)

/* sd-event's default would be 250 ms. */
#define TIMER_ACCURACY_USEC 500

/* How long a job may keep the daemon from leaving in good order. */
#define EXIT_WAIT_USEC (2 * USEC_PER_SEC)

#ifdef __SANITIZE_ADDRESS__
#define CHECKS_FOR_LEAKS true
#else
#define CHECKS_FOR_LEAKS false
#endif

void manager_discover_soon(struct manager *m)
{
    discovery_hurry(m->discovery);
}

void manager_step_soon(struct manager *m)
{
    uint64_t due, soon = now_usec() + 10 * USEC_PER_MSEC;
    if (sd_event_source_get_time(m->timer, &due) >= 0 && due > soon)
        sd_event_source_set_time(m->timer, soon);
}

static void tick(struct manager *m, uint64_t interval_usec)
{
    struct device *device;

    commits_tick(m, interval_usec);
    LIST_FOREACH (device, &m->devices, link)
        device_tick(device, interval_usec);
    files_tick(m);
    checkpoints_poll(m);
    upkeep_tick(m);
    history_retry(m->history);
    api_publish_sample(m);
}

static int on_timer(sd_event_source *timer, uint64_t due, void *userdata)
{
    struct manager *m = userdata;
    uint64_t now = now_usec(), pause = IDLE_STEP_USEC;

    discovery_step(m->discovery, now);
    pauses_expire(m);
    losses_collect(m);
    survey_if_due(m);

    devices_prune(m);
    struct device *device;
    LIST_FOREACH (device, &m->devices, link) {
        uint64_t wanted = device_step(device);
        pause = MIN(pause, wanted);
    }
    if (now - m->ticked_usec >= TICK_USEC) {
        tick(m, now - m->ticked_usec);
        m->ticked_usec = now;
    }
    if (now - m->trimmed_usec >= TRIM_USEC) {
        malloc_trim(0);
        m->trimmed_usec = now;
    }
    state_file_save_if_due(m->store, now);
    state_file_save_if_due(m->pauses, now);
    state_file_save_if_due(m->names, now);
    state_file_save_if_due(m->halts, now);
    state_file_save_if_due(m->halts_copy, now);
    return sd_event_source_set_time(timer, now + pause);
}

/* These are in use, and stay as they are until a restart. */
static void keep_fixed_settings(const struct settings *running, struct settings *fresh)
{
    if (strcmp(running->runtime_dir, fresh->runtime_dir) != 0 ||
        strcmp(running->state_dir, fresh->state_dir) != 0 || running->probes != fresh->probes)
        log_at(LOG_WARNING, "a change of runtime_dir, state_dir or probes needs a restart");

    free(fresh->runtime_dir);
    free(fresh->state_dir);
    fresh->runtime_dir = must(strdup(running->runtime_dir));
    fresh->state_dir = must(strdup(running->state_dir));
    fresh->probes = running->probes;
}

const char *manager_reload(struct manager *m)
{
    struct config fresh = {0};

    free(m->reload_error);
    m->reload_error = config_read(m->config_path, &fresh);
    api_publish(m, "reload", OBJECT({"error", field_text(m->reload_error)}));
    if (m->reload_error) {
        config_free(&fresh);
        log_at(LOG_ERR, "%s (the old settings stay in force)", m->reload_error);
        return m->reload_error;
    }

    keep_fixed_settings(&m->config.daemon.settings, &fresh.daemon.settings);
    config_free(&m->config);
    m->config = fresh;
    clusters_reconfigure(m);
    discovery_restart(m->discovery);
    log_at(LOG_INFO, "reloaded %s", m->config_path);
    return NULL;
}

static int on_reload(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata)
{
    manager_reload(userdata);
    return 0;
}

static char *try_probes(struct manager *m, bool verbose)
{
    char *reason = probes_open(verbose, &m->probes);
    if (reason)
        return reason;

    reason = selftest_run(m->probes, m->config.daemon.settings.state_dir, m->proofs,
                          &m->ext4_timer_works);
    for (enum signal each = 0; each < SIGNAL_DATA_FSYNCS; each++)
        if (m->proofs[each] == PROOF_MISSING) {
            probes_close(m->probes);
            m->probes = NULL;
            free(reason);
            return format_message(
                "the signal \"%s\" failed its self-test; please report that, with "
                "the kernel's version and state_dir's filesystem",
                signal_name(each));
        }
    return reason;
}

static int start_probes(struct manager *m, bool verbose)
{
    enum probes_mode mode = m->config.daemon.settings.probes;

    m->probes_reason =
        mode == PROBES_OFF ? must(strdup("ckptd.ini says probes = off")) : try_probes(m, verbose);
    if (!m->probes)
        memset(m->proofs, 0, sizeof(m->proofs));

    if (!m->probes && mode == PROBES_ON)
        return log_failure(-ENOTSUP, "probes = on, but they cannot run: %s", m->probes_reason);
    if (!m->probes && mode == PROBES_AUTO)
        log_at(LOG_WARNING, "carrying on without probes: %s", m->probes_reason);
    else if (m->probes && m->probes_reason)
        log_at(LOG_WARNING, "the probes could not be tested: %s", m->probes_reason);
    return 0;
}

static int start_event_loop(struct manager *m)
{
    sigset_t handled;

    sigemptyset(&handled);
    sigaddset(&handled, SIGHUP);
    sigaddset(&handled, SIGINT);
    sigaddset(&handled, SIGTERM);
    sigprocmask(SIG_BLOCK, &handled, NULL); /* before any thread, which inherits this */
    signal(SIGPIPE, SIG_IGN);

    int r = sd_event_new(&m->event);
    if (r < 0 || (r = sd_event_add_signal(m->event, NULL, SIGHUP, on_reload, m)) < 0 ||
        (r = sd_event_add_signal(m->event, NULL, SIGINT, NULL, NULL)) < 0 ||
        (r = sd_event_add_signal(m->event, NULL, SIGTERM, NULL, NULL)) < 0 ||
        (r = sd_event_add_time(m->event, &m->timer, CLOCK_MONOTONIC, now_usec(),
                               TIMER_ACCURACY_USEC, on_timer, m)) < 0 ||
        (r = sd_event_source_set_enabled(m->timer, SD_EVENT_ON)) < 0 ||
        (r = sd_event_set_watchdog(m->event, true)) < 0 ||
        (r = pool_new(m->event, "control", &m->poller)) < 0)
        return log_failure(r, "cannot start the event loop: %s", strerror(-r));
    return 0;
}

static int start(struct manager *m, bool verbose)
{
    const struct settings *settings = &m->config.daemon.settings;

    int r = seccomp_confine(CHECKS_FOR_LEAKS); /* before any thread, which inherits this */
    if (r < 0)
        return log_failure(r, "cannot load the seccomp filter: %s; allow ckptd the seccomp call",
                           strerror(-r));

    if ((r = start_event_loop(m)) < 0 ||
        (r = directories_claim(settings, &m->runtime_tenure.lock_fd, &m->state_tenure.lock_fd)) <
            0 ||
        (r = start_probes(m, verbose)) < 0 ||
        (r = capacity_open(m->event, settings->state_dir, &m->store)) < 0 ||
        (r = pauses_open(m)) < 0 || (r = names_open(m)) < 0 || (r = halts_open(m)) < 0 ||
        (r = history_open(m->event, settings->state_dir, &m->history)) < 0)
        return r;

    pauses_expire(m);
    if ((r = discovery_open(m)) < 0)
        return r;

    m->ticked_usec = now_usec();
    checkpoints_poll(m);
    if ((r = pace_socket_open(m)) < 0 || (r = api_socket_open(m)) < 0)
        return r;
    log_at(LOG_INFO, "version %s is running, with probes %s", CKPTD_VERSION,
           m->probes ? "on" : "off");
    sd_notify(false, "READY=1");
    return 0;
}

static void stop(struct manager *m)
{
    sd_notify(false, "STOPPING=1");
    api_socket_close(m);
    pace_socket_close(m);
    clusters_update(m, NULL, 0);

    /* A job that is stuck on a frozen device is left to the kernel, with all that it may use. */
    uint64_t limit = now_usec() + EXIT_WAIT_USEC;
    bool is_clean = state_file_close(m->pauses, limit);
    is_clean &= state_file_close(m->store, limit);
    is_clean &= state_file_close(m->names, limit);
    is_clean &= history_close(m->history, limit);

    /* A drain's last job may add a halt, so those stay open for as long as one runs. */
    struct device *device;
    LIST_FOREACH (device, &m->devices, link)
        if (!pool_finish(device->worker, limit))
            return;
    is_clean &= state_file_close(m->halts_copy, limit);
    is_clean &= state_file_close(m->halts, limit);
    if (!is_clean || (m->poller && !pool_finish(m->poller, limit)) ||
        !discovery_close(m->discovery, limit))
        return;

    devices_prune(m);
    pool_free(m->poller);
    dirty_set_free(&m->dirty);
    probes_close(m->probes);
    sd_event_source_unref(m->timer);
    sd_event_unref(m->event);
    close_fd(&m->runtime_tenure.lock_fd);
    close_fd(&m->state_tenure.lock_fd);
    config_free(&m->config);
    free(m->reload_error);
    free(m->probes_reason);
    free(m->discovery_problem);
    free(m);
}

int manager_run(const char *config_path, struct config *config, bool verbose)
{
    struct manager *m = must(calloc(1, sizeof(*m)));

    mallopt(M_ARENA_MAX, 1); /* trimming does not shrink the threads' own arenas */
    m->config_path = config_path;
    m->config = *config;
    m->pid = getpid();
    m->runtime_tenure.lock_fd = m->state_tenure.lock_fd = -1;
    TAILQ_INIT(&m->clusters);

    int r = start(m, verbose);
    if (r == 0 && (r = sd_event_loop(m->event)) < 0)
        log_at(LOG_ERR, "the event loop failed: %s", strerror(-r));
    stop(m);
    return r;
}
