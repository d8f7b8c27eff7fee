/* Stands in for the probes and the system calls around pacer_step() and lease_answer(). */
#include <inttypes.h>

#include "base/cleanup.h"
#include "world.h"

/* The daemon spaces its snapshots by what they cost, which comes to this for each chunk. */
#define SPACING_USEC 6

/* The simulated flusher goes by age alone, as on a machine with much memory. */
#define DIRTY_ROOM_BYTES (UINT64_C(8) << 30)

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

    pacer_init(&d->pacer, &w->scenario->stored);
    d->files = must(calloc(w->file_count, sizeof(*d->files)));
    d->pacer.backlog.files = must(calloc(w->file_count, sizeof(struct dirty_file *)));
}

static void take_snapshot(struct world *w)
{
    struct daemon *d = &w->daemon;
    const struct bitset *dirty = &w->kernel.dirty;
    size_t chunks = 0, files = 0;

    if (w->now_usec < d->next_snapshot_usec)
        return;
    for (uint64_t page = 0, last = BITSET_NONE; (page = bitset_next(dirty, page)) != BITSET_NONE;
         last = page++) {
        if (page / w->file_pages != last / w->file_pages)
            d->files[files++] =
                (struct dirty_file){.id.inode = page / w->file_pages + 1,
                                    .drainable = true,
                                    .age_usec = flusher_age_usec(w, page / w->file_pages)};
        if (page / CHUNK_PAGES != last / CHUNK_PAGES) {
            if (chunks == d->chunk_room)
                d->chunks = grow(d->chunks, d->chunk_room++, sizeof(*d->chunks));
            d->chunks[chunks++] =
                (struct dirty_chunk){.index = (uint32_t)(page % w->file_pages / CHUNK_PAGES)};
            d->files[files - 1].chunk_count++;
        }
        d->chunks[chunks - 1].blocks |= UINT64_C(3) << (page % CHUNK_PAGES * 2);
    }

    for (size_t i = 0, first = 0; i < files; first += d->files[i++].chunk_count) {
        d->files[i].chunks = &d->chunks[first];
        d->pacer.backlog.files[i] = &d->files[i];
    }
    backlog_replace(&d->pacer.backlog, d->pacer.backlog.files, files);
    d->snapshot_usec = w->now_usec;
    d->next_snapshot_usec = w->now_usec + chunks * SPACING_USEC;
}

static void drain(struct world *w, struct decision decision)
{
    struct daemon *d = &w->daemon;

    for (struct dirty_range range; pacer_take(&d->pacer, &decision, INFINITY, &range);) {
        uint64_t first = (range.file->id.inode - 1) * w->file_pages;
        for (size_t i = 0; i < range.count; i++)
            kernel_write_back(w, BY_DRAIN, first + range.chunks[i].index * CHUNK_PAGES,
                              CHUNK_PAGES);
        controller_charge(&d->pacer.controller, range.work);
        w->kernel.sample.drained = work_add(w->kernel.sample.drained, range.work);
        d->drained_bytes += range.work.bytes;
    }
}

static bool defers(const struct daemon *d)
{
    return d->lease.advice.lease.flags & PACE_LEASE_DEFER_FLUSHES;
}

static void trace(struct world *w)
{
    const struct controller *c = &w->daemon.pacer.controller;
    const struct knowledge *known = &c->estimator.known;
    char phase = "-wS"[w->checkpointer.report.phase];

    fprintf(w->scenario->trace,
            "%7.2f s %c%c%c %-10s worst %6.1f ms  cached %6.1f MB  backlog %6" PRIu64
            "  drain %5.0f  pace %5.2f"
            "  window %4.0f  seek %5.2f ms  %4.0f MB/s  cache %6.1f MB  forecast %4.1f s\n",
            seconds_of(w->now_usec), phase, w->kernel.flusher_was_seen ? 'F' : ' ',
            defers(&w->daemon) ? ' ' : 'H', drain_mode_name(c->mode), w->recent_worst_ms,
            (double)w->kernel.disk.cached_blocks * DISK_BLOCK_BYTES / 1e6, c->backlog.requests,
            c->trends.charged, c->pace.share, c->window.cost, known->model.seek_seconds * 1e3,
            1e-6 / known->model.byte_seconds, (double)known->cache_bytes / 1e6,
            controller_sync_forecast(c));
    w->recent_worst_ms = 0;
    w->kernel.flusher_was_seen = false;
}

static struct sample take_sample(struct world *w)
{
    struct daemon *d = &w->daemon;
    struct sample sample = w->kernel.sample;

    w->kernel.sample = (struct sample){.in_flight = sample.in_flight};
    if (w->scenario->driver_depth && sample.in_flight > w->scenario->driver_depth)
        sample.in_flight = (uint32_t)w->scenario->driver_depth;
    sample.interval_usec = w->now_usec - d->stepped_usec;
    d->stepped_usec = w->now_usec;
    meter_add(&d->writeback, tally_since(w->kernel.writeback, d->writeback.total),
              sample.interval_usec);
    sample.writeback =
        work_scattered((uint64_t)d->writeback.count_rate, (uint64_t)d->writeback.byte_rate);
    sample.is_located = true;
    sample.backlog = d->pacer.backlog.work;
    sample.expiring = d->pacer.backlog.expiring;
    sample.expiry_usec =
        w->scenario->expiry_seconds ? w->scenario->expiry_seconds * USEC_PER_SEC : NO_DEADLINE;
    sample.expires_in_usec = backlog_expires_in_usec(&d->pacer.backlog, sample.expiry_usec);
    sample.flusher_period_usec = 5 * USEC_PER_SEC;
    sample.dirty_room_bytes = DIRTY_ROOM_BYTES;
    sample.deadline_usec = lease_deadline_usec(&d->lease, w->now_usec);
    return sample;
}

void daemon_tick(struct world *w)
{
    struct daemon *d = &w->daemon;

    if (w->scenario->trace && w->now_usec % (500 * USEC_PER_MSEC) == 0)
        trace(w);
    if (defers(d) && w->now_usec > w->scenario->warmup_seconds * USEC_PER_SEC)
        d->deferred_usec += TICK_USEC;
    if (w->now_usec < d->next_step_usec)
        return;
    if (drains(w) && w->now_usec >= d->snapshot_usec + pacer_snapshot_usec(&d->pacer, false))
        take_snapshot(w);

    struct decision decision = pacer_step(
        &d->pacer, &(struct step){.sample = take_sample(w),
                                  .claim = lease_claim(&d->lease, (struct file_id){0}, w->now_usec),
                                  .max_bytes_per_second = w->scenario->max_rate,
                                  .latency_target_usec = w->scenario->latency_target_usec});
    d->next_step_usec = w->now_usec + decision.next_step_usec;
    if (STAILQ_EMPTY(&w->kernel.blocked[BY_DRAIN]))
        drain(w, decision);
}

struct pace_lease daemon_answer(struct world *w, const struct pace_report *report)
{
    struct daemon *d = &w->daemon;
    const struct pacer *pacer = &d->pacer;
    bool deferred = defers(d);

    if (drains(w) && lease_needs_snapshot(&d->lease, report) &&
        w->now_usec >= d->snapshot_usec + pacer_snapshot_usec(pacer, true))
        take_snapshot(w);

    struct pace_lease lease = lease_answer(
        &d->lease,
        &(struct situation){.report = *report,
                            .now_usec = w->now_usec,
                            .policies = (unsigned)w->scenario->policies,
                            .settings = settings,
                            .controller = &pacer->controller,
                            .file_backlog = backlog_of_file(&pacer->backlog, report_file(report)),
                            .sync_forecast_seconds = controller_sync_forecast(&pacer->controller),
                            .is_mapped = true});
    if (d->lease.advice.write_back_everything)
        kernel_write_back(w, BY_DRAIN, 0, w->pages);
    w->outcome.deferrals_ended += deferred && !defers(d);
    return lease;
}

void daemon_finish(struct world *w)
{
    struct daemon *d = &w->daemon;

    w->outcome.known = d->pacer.controller.estimator.known;
    w->outcome.stands_aside = d->pacer.controller.stands_aside;
    w->outcome.drained_bytes_per_second = (double)d->drained_bytes / seconds_of(w->now_usec);
    w->outcome.deferred_share =
        seconds_of(d->deferred_usec) /
        fmax(1, (double)w->scenario->seconds - (double)w->scenario->warmup_seconds);
    free(d->files);
    free(d->pacer.backlog.files);
    free(d->chunks);
}
