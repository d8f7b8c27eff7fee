/* What the daemon does around its core, with perfect probes: surveys, steps, slices and answers. */
#include <inttypes.h>

#include "base/cleanup.h"
#include "world.h"

/* The daemon spaces its surveys by what they cost, which comes to this for each chunk. */
#define SPACING_USEC 6

static const struct policy_settings settings = {.fsync_ratio = 1,
                                                .fsync_ratio_threshold_usec = USEC_PER_SEC,
                                                .fsync_pause_usec = 3 * USEC_PER_SEC};

static bool drains(const struct world *w)
{
    return policy_is_in((unsigned)w->scenario->policies, POLICY_ADAPTIVE);
}

void daemon_init(struct world *w)
{
    struct daemon *d = &w->daemon;

    controller_init(&d->controller);
    if (knowledge_is_measured(&w->scenario->stored))
        controller_restore(&d->controller, &w->scenario->stored);
    d->controller.ceiling.bytes_per_second = w->scenario->max_rate;
    d->controller.latency_target_usec = w->scenario->latency_target_usec;
    d->files = must(calloc(w->file_count, sizeof(*d->files)));
    d->backlog.files = must(calloc(w->file_count, sizeof(struct dirty_file *)));
}

static void survey(struct world *w)
{
    struct daemon *d = &w->daemon;
    const struct bitset *dirty = &w->kernel.dirty;
    size_t chunks = 0, files = 0;

    if (w->now_usec < d->next_survey_usec)
        return;
    for (uint64_t page = 0, last = BITSET_NONE; (page = bitset_next(dirty, page)) != BITSET_NONE;
         last = page++) {
        if (page / SEGMENT_PAGES != last / SEGMENT_PAGES)
            d->files[files++] =
                (struct dirty_file){.id.inode = page / SEGMENT_PAGES + 1, .drainable = true};
        if (page / CHUNK_PAGES != last / CHUNK_PAGES) {
            if (chunks == d->chunk_room)
                d->chunks = grow(d->chunks, d->chunk_room++, sizeof(*d->chunks));
            d->chunks[chunks++] =
                (struct dirty_chunk){.index = (uint32_t)(page % SEGMENT_PAGES / CHUNK_PAGES)};
            d->files[files - 1].chunk_count++;
        }
        d->chunks[chunks - 1].blocks |= UINT64_C(3) << (page % CHUNK_PAGES * 2);
    }

    for (size_t i = 0, first = 0; i < files; first += d->files[i++].chunk_count) {
        d->files[i].chunks = &d->chunks[first];
        d->backlog.files[i] = &d->files[i];
    }
    backlog_replace(&d->backlog, d->backlog.files, files);
    d->surveyed_usec = w->now_usec;
    d->next_survey_usec = w->now_usec + chunks * SPACING_USEC;
}

static void drain(struct world *w, const struct decision *decision)
{
    struct daemon *d = &w->daemon;
    struct work taken = {0};
    struct dirty_range range;

    while (work_cost(taken) < decision->drain_cost && taken.bytes < decision->drain_bytes &&
           backlog_take(&d->backlog, decision->drain_cost - work_cost(taken),
                        decision->drain_bytes - taken.bytes, &range)) {
        uint64_t first = (range.file->id.inode - 1) * SEGMENT_PAGES;
        for (size_t i = 0; i < range.count; i++)
            kernel_write_back(w, BY_DRAIN, first + range.chunks[i].index * CHUNK_PAGES,
                              CHUNK_PAGES);
        controller_charge(&d->controller, range.work);
        taken = work_add(taken, range.work);
    }
    d->drained_bytes += taken.bytes;
    w->kernel.sample.drained = taken;
}

static void trace(struct world *w)
{
    const struct controller *c = &w->daemon.controller;
    const struct knowledge *known = &c->estimator.known;
    char phase = "-wS"[w->checkpointer.report.phase];

    fprintf(w->scenario->trace,
            "%7.2f s %c worst %6.1f ms  cached %6.1f MB  backlog %6" PRIu64
            "  drain %5.0f  pace %5.2f"
            "  window %4.0f  seek %5.2f ms  %4.0f MB/s  cache %6.1f MB  forecast %4.1f s\n",
            seconds_of(w->now_usec), phase, w->recent_worst_ms,
            (double)w->kernel.disk.cached_blocks * DISK_BLOCK_BYTES / 1e6, c->backlog.requests,
            c->charged_rate, c->pace, c->window, known->model.seek_seconds * 1e3,
            1e-6 / known->model.byte_seconds, (double)known->cache_bytes / 1e6,
            controller_sync_forecast(c));
    w->recent_worst_ms = 0;
}

void daemon_tick(struct world *w)
{
    struct daemon *d = &w->daemon;
    const struct checkpointer *checkpointer = &w->checkpointer;

    if (w->scenario->trace && w->now_usec % (500 * USEC_PER_MSEC) == 0)
        trace(w);
    if (d->defers && w->now_usec > w->scenario->warmup_seconds * USEC_PER_SEC)
        d->deferred_usec += TICK_USEC;
    if (w->now_usec < d->next_step_usec)
        return;
    if (w->now_usec >= checkpointer->advised_usec + DEMAND_USEC)
        d->demand = DEMAND_NONE;
    if (drains(w) && w->now_usec >= d->surveyed_usec +
                                        backlog_snapshot_usec(&d->backlog, d->demand,
                                                              controller_pace_rate(&d->controller)))
        survey(w);
    if (d->demand >= DEMAND_SYNC)
        backlog_focus(&d->backlog, (struct file_id){0, checkpointer->report.file_inode});

    struct sample sample = w->kernel.sample;
    w->kernel.sample = (struct sample){.in_flight = sample.in_flight};
    sample.interval_usec = w->now_usec - d->stepped_usec;
    meter_add(&d->writeback, tally_since(w->kernel.writeback, d->writeback.total),
              sample.interval_usec);
    sample.writeback =
        work_scattered((uint64_t)d->writeback.count_rate, (uint64_t)d->writeback.byte_rate);
    sample.is_located = true;
    sample.backlog = d->backlog.work;
    sample.demand = d->demand;
    sample.deadline_usec = w->scenario->module && checkpointer->report.phase != PACE_PHASE_IDLE
                               ? checkpointer->report.deadline_usec
                               : NO_DEADLINE;

    struct decision decision = controller_step(&d->controller, &sample);
    d->stepped_usec = w->now_usec;
    d->next_step_usec = w->now_usec + decision.next_step_usec;
    if (STAILQ_EMPTY(&w->kernel.blocked[BY_DRAIN]))
        drain(w, &decision);
}

struct pace_lease daemon_answer(struct world *w, const struct pace_report *report)
{
    struct daemon *d = &w->daemon;

    if (drains(w) && report->question == PACE_ASK_SYNC && d->demand == DEMAND_NONE &&
        w->now_usec >= d->surveyed_usec + FRESH_SNAPSHOT_USEC)
        survey(w);

    struct advice advice = policies_advise(
        (unsigned)w->scenario->policies,
        &(struct situation){.report = report,
                            .now_usec = w->now_usec,
                            .settings = &settings,
                            .memory = &d->memory,
                            .controller = &d->controller,
                            .backlog = &d->backlog,
                            .sync_forecast_seconds = controller_sync_forecast(&d->controller),
                            .is_mapped = true});
    if (report->question == PACE_ASK_SYNC)
        d->demand = advice.demand;
    if (advice.write_back_everything)
        kernel_write_back(w, BY_DRAIN, 0, w->pages);

    bool defers = advice.lease.flags & PACE_LEASE_DEFER_FLUSHES;
    w->outcome.deferrals_ended += d->defers && !defers;
    d->defers = defers;
    return advice.lease;
}

void daemon_finish(struct world *w)
{
    struct daemon *d = &w->daemon;

    w->outcome.known = d->controller.estimator.known;
    w->outcome.stands_aside = d->controller.stands_aside;
    w->outcome.drained_bytes_per_second = (double)d->drained_bytes / seconds_of(w->now_usec);
    w->outcome.deferred_share =
        seconds_of(d->deferred_usec) /
        fmax(1, (double)w->scenario->seconds - (double)w->scenario->warmup_seconds);
    free(d->files);
    free(d->backlog.files);
    free(d->chunks);
}
