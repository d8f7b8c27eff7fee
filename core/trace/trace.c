#include "trace.h"

#include <stdio.h>

#include "protocol/json.h"
#include "protocol/values.h"

/* No honest value is beyond this, and sums of such cannot overflow. */
#define MAX_VALUE 4e15

/* The walk over a structure's members is written once, and either writes them or reads them. */
struct walk {
    json_t *written;
    const json_t *read;
    size_t next;
    bool has_failed;
};

static void walk_real(struct walk *walk, double *value)
{
    if (walk->written) {
        json_array_append_new(walk->written, json_real(isfinite(*value) ? *value : 0));
        return;
    }
    const json_t *number = json_array_get(walk->read, walk->next++);
    *value = json_number_value(number);
    walk->has_failed |= !json_is_number(number) || *value < 0 || *value > MAX_VALUE;
}

static void walk_count(struct walk *walk, uint64_t *value)
{
    double real = 0;

    if (walk->written) {
        json_array_append_new(walk->written, field_count(*value));
        return;
    }
    walk_real(walk, &real);
    *value = walk->has_failed ? 0 : (uint64_t)real;
}

/* For a flag, an enumeration or a narrower integer. */
#define WALK_SMALL(walk, member, most)                                                             \
    do {                                                                                           \
        uint64_t wide = (member);                                                                  \
        walk_count(walk, &wide);                                                                   \
        (walk)->has_failed |= wide > (most);                                                       \
        (member) = (typeof(member))(wide > (most) ? 0 : wide);                                     \
    } while (0)

static void walk_tally(struct walk *walk, struct tally *tally)
{
    walk_count(walk, &tally->count);
    walk_count(walk, &tally->bytes);
    walk_count(walk, &tally->latency_usec);
}

static void walk_work(struct walk *walk, struct work *work)
{
    walk_count(walk, &work->requests);
    walk_count(walk, &work->bytes);
    walk_count(walk, &work->near_requests);
    walk_count(walk, &work->gap_bytes);
    walk_count(walk, &work->streamed_bytes);
    walk->has_failed |= work->near_requests > work->requests || work->streamed_bytes > work->bytes;
}

static void walk_knowledge(struct walk *walk, struct knowledge *known)
{
    walk_real(walk, &known->model.seek_seconds);
    walk_real(walk, &known->model.byte_seconds);
    WALK_SMALL(walk, known->has_cache, 1);
    walk_count(walk, &known->cache_bytes);
    walk_count(walk, &known->small_gap_bytes);
    walk_count(walk, &known->small_request_bytes);
    walk_count(walk, &known->large_request_bytes);
    known->model = model_remembered(known->model.seek_seconds, known->model.byte_seconds);
    walk->has_failed |= known->model.seek_seconds < 1e-9 || known->model.byte_seconds < 1e-13 ||
                        known->model.seek_seconds > 10 || known->model.byte_seconds > 1e-3;
}

static void walk_deadline(struct walk *walk, uint64_t *deadline_usec)
{
    bool is_set = *deadline_usec != NO_DEADLINE;
    uint64_t usec = is_set ? *deadline_usec : 0;

    WALK_SMALL(walk, is_set, 1);
    walk_count(walk, &usec);
    *deadline_usec = is_set ? usec : NO_DEADLINE;
}

static void walk_step(struct walk *walk, struct traced_step *traced)
{
    struct step *step = &traced->step;
    struct sample *sample = &step->sample;

    walk_count(walk, &traced->time_usec);
    walk_count(walk, &sample->interval_usec);
    walk_tally(walk, &sample->reads);
    walk_tally(walk, &sample->writes);
    walk_tally(walk, &sample->wal_flushes);
    WALK_SMALL(walk, sample->in_flight, UINT32_MAX);
    walk_work(walk, &sample->traffic);
    WALK_SMALL(walk, sample->is_located, 1);
    walk_work(walk, &sample->backlog);
    walk_real(walk, &sample->unmapped_cost);
    walk_deadline(walk, &sample->deadline_usec);
    WALK_SMALL(walk, step->claim.demand, DEMAND_FAST_SYNC);
    WALK_SMALL(walk, sample->flusher_is_near, 1);
    walk_work(walk, &traced->charged);
    walk_count(walk, &step->max_bytes_per_second);
    walk_count(walk, &step->latency_target_usec);
    walk_real(walk, &step->quota.iops);
    walk_real(walk, &step->quota.bytes_per_second);
    walk_work(walk, &sample->limited);
    walk_count(walk, &sample->served);

    /* Those that release 0.1.0 has recorded end here. */
    if (!walk->written && walk->next == json_array_size(walk->read)) {
        /* It took that for granted. */
        sample->expiry_usec = sample->expires_in_usec = 30 * USEC_PER_SEC;
        return;
    }
    walk_work(walk, &sample->drained);
    walk_work(walk, &sample->writeback);
    walk_count(walk, &sample->discards);
    walk_count(walk, &sample->vacant_usec);
    walk_deadline(walk, &sample->expiry_usec);
    walk_work(walk, &sample->expiring);
    walk_tally(walk, &sample->cache_flushes);
    walk_deadline(walk, &sample->expires_in_usec);
    walk_count(walk, &sample->flusher_period_usec);
    walk_count(walk, &sample->dirty_room_bytes);
}

/* Of the report, only what a policy reads. */
static void walk_situation(struct walk *walk, struct situation *situation)
{
    struct pace_report *report = &situation->report;

    /* These only tell one file from the next, and may be anything. */
    report->file_device %= (uint64_t)MAX_VALUE;
    report->file_inode %= (uint64_t)MAX_VALUE;

    walk_count(walk, &situation->now_usec);
    WALK_SMALL(walk, report->question, PACE_QUESTIONS - 1);
    WALK_SMALL(walk, report->phase, PACE_PHASES - 1);
    WALK_SMALL(walk, report->exemption, PACE_EXEMPTIONS - 1);
    WALK_SMALL(walk, report->is_spread, UINT8_MAX);
    WALK_SMALL(walk, report->progress, PACE_WHOLE);
    WALK_SMALL(walk, report->budget_used, PACE_WHOLE);
    WALK_SMALL(walk, report->completion_target, PACE_WHOLE);
    WALK_SMALL(walk, report->files_synced, UINT32_MAX);
    WALK_SMALL(walk, report->files_expected, UINT32_MAX);
    walk_count(walk, &report->elapsed_usec);
    walk_count(walk, &report->deadline_usec);
    walk_count(walk, &report->fsync_usec);
    walk_count(walk, &report->since_fsync_usec);
    walk_count(walk, &report->file_device);
    walk_count(walk, &report->file_inode);
    WALK_SMALL(walk, situation->policies, UINT32_MAX);
    walk_real(walk, &situation->settings.fsync_ratio);
    walk_count(walk, &situation->settings.fsync_ratio_threshold_usec);
    walk_count(walk, &situation->settings.fsync_pause_usec);
    WALK_SMALL(walk, situation->fast_pacing, FAST_PACING_AUTO);
    walk_work(walk, &situation->file_backlog);
    walk_real(walk, &situation->sync_forecast_seconds);
    WALK_SMALL(walk, situation->is_mapped, 1);
    WALK_SMALL(walk, situation->sweeps_somewhere, 1);
    WALK_SMALL(walk, situation->exposes_commits, 1);
    WALK_SMALL(walk, situation->has_uncached_device, 1);
    WALK_SMALL(walk, situation->scan_is_behind, 1);
    WALK_SMALL(walk, situation->has_busy_neighbour, 1);
    WALK_SMALL(walk, situation->waits_its_turn, 1);
    WALK_SMALL(walk, situation->wal_is_exposed, 1);
}

static void walk_tick(struct walk *walk, struct tick *tick)
{
    walk_count(walk, &tick->time_usec);
    walk_count(walk, &tick->interval_usec);
    walk_count(walk, &tick->target_usec);
    walk_count(walk, &tick->slow_usec);
    walk_count(walk, &tick->throttled_usec);
    walk_count(walk, &tick->longest_usec);
    walk_count(walk, &tick->frozen_usec);
    walk_tally(walk, &tick->completed);
    walk_work(walk, &tick->traffic);
    walk_real(walk, &tick->seek_seconds);
    walk_real(walk, &tick->byte_seconds);
    walk_count(walk, &tick->cache_bytes);
    walk_real(walk, &tick->capacity_iops);
    walk_real(walk, &tick->demand_iops);
    WALK_SMALL(walk, tick->is_overloaded, 1);
    for (enum source each = 0; each < SOURCES; each++) {
        walk_count(walk, &tick->sent[each].requests);
        walk_count(walk, &tick->sent[each].bytes);
    }

    /* Those that release 0.1.0 has recorded end here. */
    if (!walk->written && walk->next == json_array_size(walk->read)) {
        tick->wal_requests = tick->completed.count;
        return;
    }
    WALK_SMALL(walk, tick->is_sampled, 1);
    walk_count(walk, &tick->laboured_usec);
    walk_count(walk, &tick->read_usec);
    walk_count(walk, &tick->cache_flush_usec);
    walk_count(walk, &tick->wal_requests);
    walk_work(walk, &tick->written);
    walk_work(walk, &tick->read);
    walk_work(walk, &tick->backed_up);
    for (struct wait_totals *each = tick->waits; each < tick->waits + WAIT_KINDS; each++) {
        walk_count(walk, &each->session_usec);
        walk_count(walk, &each->stuck_usec);
        walk_count(walk, &each->longest_usec);
        walk_count(walk, &each->sessions);
    }

    /* Of their paths and queries, a trace has nothing. */
    for (struct party *each = tick->parties; each < tick->parties + ROLES; each++) {
        walk_real(walk, &each->weight);
        WALK_SMALL(walk, each->pid, UINT32_MAX);
    }
}

static json_t *line_of(const char *kind, const char *name, struct walk walk)
{
    return OBJECT({kind, field_text(name)}, {"values", walk.written});
}

json_t *trace_device(const char *device, const struct knowledge *known)
{
    struct walk walk = {.written = json_array()};
    struct knowledge copy = *known;

    walk_knowledge(&walk, &copy);
    return line_of("device", device, walk);
}

json_t *trace_step(const char *device, const struct traced_step *step)
{
    struct walk walk = {.written = json_array()};
    struct traced_step copy = *step;

    walk_step(&walk, &copy);
    return line_of("step", device, walk);
}

json_t *trace_report(const char *cluster, const char *device, const struct situation *situation)
{
    struct walk walk = {.written = json_array()};
    struct situation copy = *situation;

    walk_situation(&walk, &copy);
    return OBJECT({"report", field_text(cluster)}, {"on", field_text(device)},
                  {"values", walk.written});
}

json_t *trace_tick(const char *cluster, const struct tick *tick)
{
    struct walk walk = {.written = json_array()};
    struct tick copy = *tick;

    walk_tick(&walk, &copy);
    json_t *line = line_of("tick", cluster, walk);
    json_object_set_new(line, "process", field_text(tick->parties[ROLE_OTHER].name));
    return line;
}

bool trace_read_device(const json_t *line, struct knowledge *known)
{
    struct walk walk = {.read = json_object_get(line, "values")};

    *known = (struct knowledge){0};
    walk_knowledge(&walk, known);
    return !walk.has_failed;
}

bool trace_read_step(const json_t *line, struct traced_step *step)
{
    struct walk walk = {.read = json_object_get(line, "values")};

    *step = (struct traced_step){0};
    walk_step(&walk, step);
    return !walk.has_failed && step->step.latency_target_usec > 0;
}

bool trace_read_report(const json_t *line, struct situation *situation)
{
    struct walk walk = {.read = json_object_get(line, "values")};

    *situation = (struct situation){0};
    walk_situation(&walk, situation);
    return !walk.has_failed;
}

bool trace_read_tick(const json_t *line, struct tick *tick)
{
    struct walk walk = {.read = json_object_get(line, "values")};
    struct party *other = &tick->parties[ROLE_OTHER];

    *tick = (struct tick){0};
    walk_tick(&walk, tick);
    snprintf(other->name, sizeof(other->name), "%s", string_at(line, "process"));
    if (other->name[0] && other->weight == 0)
        other->weight = work_cost(tick->sent[SOURCE_OTHER]);
    return !walk.has_failed;
}
