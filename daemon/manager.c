#include "manager.h"

#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <systemd/sd-daemon.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/api/sampler_link.h"
#include "daemon/config/changes.h"
#include "daemon/diagnosis/checkpoint_log.h"
#include "daemon/diagnosis/diagnosis.h"
#include "daemon/host/log.h"
#include "daemon/host/seccomp.h"
#include "daemon/host/selftest.h"
#include "daemon/pacing/pacing.h"
#include "daemon/state/locks.h"
#include "daemon/state/pauses.h"
#include "protocol/json.h"

#define IDLE_STEP_USEC   (250 * USEC_PER_MSEC)
#define URGENT_STEP_USEC (10 * USEC_PER_MSEC)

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

/* From the top layer down: one that lets go of a cluster may still read what those below keep. */
static void on_change(void *context, const struct change *change)
{
    struct manager *m = context;

    if (change->kind == CLUSTER_REMOVED || change->kind == CLUSTER_REPLACED)
        sampler_link_close(change->cluster);
    diagnosis_note_change(change, &m->inventory);
    pacing_note_change(change, &m->stored);
}

static void on_summary(void *context, struct cluster *cluster, const struct pace_summary *summary)
{
    checkpoint_log_note_summary(&((struct manager *)context)->inventory, cluster, summary);
}

static void on_sampler(void *context, struct cluster *cluster, int fd)
{
    sampler_link_open(&((struct manager *)context)->view, cluster, fd);
}

static void on_urgency(void *context)
{
    struct manager *m = context;
    uint64_t due, soon = now_usec() + URGENT_STEP_USEC;

    if (sd_event_source_get_time(m->timer, &due) >= 0 && due > soon)
        sd_event_source_set_time(m->timer, soon);
}

static int on_timer(sd_event_source *timer, uint64_t due, void *userdata)
{
    struct manager *m = userdata;
    uint64_t now = now_usec();

    discovery_step(m->discovery, now);
    inventory_prune(&m->inventory);
    if (pauses_expire(m->stored.pauses))
        inventory_apply_pauses(&m->inventory);
    uint64_t pause = pacing_step(&m->inventory, &m->snapshot);

    if (now - m->ticked_usec >= TICK_USEC) {
        diagnosis_tick(&m->inventory, m->poller, now - m->ticked_usec);
        own_directories_check(&m->own, &m->config.daemon.settings, m->poller);
        history_retry(m->stored.history);
        api_socket_publish_sample(&m->api_socket);
        m->ticked_usec = now;
    }
    if (now - m->trimmed_usec >= TRIM_USEC) {
        malloc_trim(0);
        m->trimmed_usec = now;
    }
    stored_save_if_due(&m->stored, now);
    return sd_event_source_set_time(timer, now + MIN(pause, IDLE_STEP_USEC));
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

static void reload(void *context)
{
    struct manager *m = context;
    struct config fresh = {0};

    free(m->view.reload_error);
    m->view.reload_error = config_read(m->view.config_path, &fresh);
    events_publish(&m->events, "reload", OBJECT({"error", field_text(m->view.reload_error)}));
    if (m->view.reload_error) {
        config_free(&fresh);
        log_at(LOG_ERR, "%s (the old settings stay in force)", m->view.reload_error);
        return;
    }

    keep_fixed_settings(&m->config.daemon.settings, &fresh.daemon.settings);
    changes_log(&m->config, &fresh);
    config_free(&m->config);
    m->config = fresh;
    inventory_reconfigure(&m->inventory);
    discovery_restart(m->discovery);
    log_at(LOG_INFO, "reloaded %s", m->view.config_path);
}

static int on_hangup(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata)
{
    reload(userdata);
    return 0;
}

static int start_probes(struct manager *m, bool verbose)
{
    const struct settings *settings = &m->config.daemon.settings;
    struct probes **probes = &m->inventory.probes;
    const char *reason = m->view.probes_reason =
        settings->probes == PROBES_OFF
            ? must(strdup("ckptd.ini says probes = off"))
            : selftest_start_probes(settings->state_dir, verbose, probes);

    if (!*probes && settings->probes == PROBES_ON)
        return log_failure(-ENOTSUP, "probes = on, but they cannot run: %s", reason);
    if (!*probes && settings->probes == PROBES_AUTO)
        log_at(LOG_WARNING, "carrying on without probes: %s", reason);
    else if (*probes && reason)
        log_at(LOG_WARNING, "the probes could not be tested: %s", reason);
    return 0;
}

int manager_start(struct manager *m, const char *config_path, struct config *config, bool verbose)
{
    const struct settings *settings = &m->config.daemon.settings;
    int r = sd_event_new(&m->event);

    m->config = *config;
    m->own =
        (struct own_directories){.event = m->event,
                                 .listeners = {&m->pace_socket.listener, &m->api_socket.listener},
                                 .write_errors = &m->stored.write_errors,
                                 .runtime.lock_fd = -1,
                                 .state.lock_fd = -1};
    m->inventory = (struct inventory){.event = m->event,
                                      .config = &m->config,
                                      .stored = &m->stored,
                                      .events = &m->events,
                                      .on_change = on_change,
                                      .context = m,
                                      .clusters = TAILQ_HEAD_INITIALIZER(m->inventory.clusters)};
    m->pace_socket = (struct pace_socket){.inventory = &m->inventory,
                                          .snapshot = &m->snapshot,
                                          .context = m,
                                          .on_summary = on_summary,
                                          .on_sampler = on_sampler,
                                          .on_urgency = on_urgency};
    m->view = (struct view){.inventory = &m->inventory,
                            .snapshot = &m->snapshot,
                            .config_path = config_path,
                            .reload = reload,
                            .context = m};

    if (r < 0 || (r = pool_new(m->event, "control", &m->poller)) < 0)
        return log_failure(r, "cannot start the event loop: %s", strerror(-r));
    if ((r = locks_claim(settings, &m->own.runtime.lock_fd, &m->own.state.lock_fd)) < 0 ||
        (r = start_probes(m, verbose)) < 0 || (r = stored_open(&m->stored, m->event, settings)) < 0)
        return r;

    pauses_expire(m->stored.pauses);
    if ((r = discovery_open(&m->inventory, &m->discovery)) < 0)
        return r;
    m->ticked_usec = now_usec();
    checkpoint_log_poll(&m->inventory, m->poller);
    r = pace_socket_open(&m->pace_socket);
    return r < 0 ? r : api_socket_open(&m->api_socket, &m->view);
}

static int loop(struct manager *m)
{
    int r = sd_event_add_signal(m->event, NULL, SIGHUP, on_hangup, m);

    if (r >= 0 && (r = sd_event_add_signal(m->event, NULL, SIGINT, NULL, NULL)) >= 0 &&
        (r = sd_event_add_signal(m->event, NULL, SIGTERM, NULL, NULL)) >= 0 &&
        (r = sd_event_add_time(m->event, &m->timer, CLOCK_MONOTONIC, now_usec(),
                               TIMER_ACCURACY_USEC, on_timer, m)) >= 0 &&
        (r = sd_event_source_set_enabled(m->timer, SD_EVENT_ON)) >= 0 &&
        (r = sd_event_set_watchdog(m->event, true)) >= 0) {
        log_at(LOG_INFO, "version %s is running, with probes %s", CKPTD_VERSION,
               m->inventory.probes ? "on" : "off");
        sd_notify(false, "READY=1");
        r = sd_event_loop(m->event);
    }
    return r < 0 ? log_failure(r, "the event loop failed: %s", strerror(-r)) : r;
}

static void stop(struct manager *m)
{
    sd_notify(false, "STOPPING=1");
    m->own.is_stopping = true;
    api_socket_close(&m->api_socket);
    pace_socket_close(&m->pace_socket);
    inventory_update(&m->inventory, NULL, 0);

    /* A job that is stuck on a frozen device is left to the kernel, with all that it may use. */
    uint64_t limit = now_usec() + EXIT_WAIT_USEC;
    bool is_clean = stored_close(&m->stored, limit);
    FOR_EACH_DEVICE (device, &m->inventory.devices)
        is_clean &= pool_finish(device->worker, limit);
    if (!write_errors_close(&m->stored.write_errors, limit) || !is_clean ||
        (m->poller && !pool_finish(m->poller, limit)) || !discovery_close(m->discovery, limit))
        return;

    inventory_prune(&m->inventory);
    free(m->inventory.problem);
    pool_free(m->poller);
    dirty_set_free(&m->snapshot.dirty);
    probes_close(m->inventory.probes);
    sd_event_source_unref(m->timer);
    sd_event_unref(m->event);
    close_fd(&m->own.runtime.lock_fd);
    close_fd(&m->own.state.lock_fd);
    config_free(&m->config);
    free(m->view.reload_error);
    free(m->view.probes_reason);
    free(m);
}

int manager_run(const char *config_path, struct config *config, bool verbose)
{
    sigset_t handled;

    /* All of this comes before any thread, which inherits it. */
    mallopt(M_ARENA_MAX, 1); /* trimming does not shrink the threads' own arenas */
    sigemptyset(&handled);
    sigaddset(&handled, SIGHUP);
    sigaddset(&handled, SIGINT);
    sigaddset(&handled, SIGTERM);
    sigprocmask(SIG_BLOCK, &handled, NULL);
    signal(SIGPIPE, SIG_IGN);
    int r = seccomp_confine(CHECKS_FOR_LEAKS);
    if (r < 0) {
        config_free(config);
        return log_failure(r, "cannot load the seccomp filter: %s; allow ckptd the seccomp call",
                           strerror(-r));
    }

    struct manager *m = must(calloc(1, sizeof(*m)));
    r = manager_start(m, config_path, config, verbose) ?: loop(m);
    stop(m);
    return r;
}
