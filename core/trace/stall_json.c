#include "stall_json.h"

#include <inttypes.h>

#include "protocol/json.h"

static json_t *text_if_any(const char *text)
{
    return field_text(*text ? text : NULL);
}

/* As pg_stat_statements shows it. It is text, since a program's numbers may have too few digits. */
static json_t *query_id_of(uint64_t id)
{
    return id ? json_sprintf("%" PRId64, (int64_t)id) : json_null();
}

static json_t *who_of(const struct cause *cause)
{
    const struct party *who = &cause->who;
    bool is_foreign = who->path[0] == '/';

    if (!who->pid && !who->name[0] && !who->path[0] && !who->relation)
        return json_null();
    return OBJECT({"name", text_if_any(who->name)}, {"pid", field_count_if(who->pid, who->pid)},
                  {"backend_type", text_if_any(who->type)}, {"idle", json_boolean(who->is_idle)},
                  {"data_directory", text_if_any(is_foreign ? who->path : "")},
                  {"relation_path", text_if_any(is_foreign ? "" : who->path)},
                  {"database_oid", field_count_if(who->relation, who->database)},
                  {"relation_oid", field_count_if(who->relation, who->relation)},
                  {"query_id", query_id_of(who->query_id)});
}

static json_t *second_cause_of(const struct cause *cause)
{
    if (cause->share == 0)
        return json_null();
    return OBJECT({"verdict", field_text(verdict_name(cause->verdict))},
                  {"share", field_share_if(true, cause->share)}, {"who", who_of(cause)});
}

static json_t *waits_of(const struct stall *stall)
{
    if (!stall->last.is_sampled)
        return json_null();

    json_t *kinds = json_object();
    for (enum wait_kind kind = 0; kind < WAIT_KINDS; kind++) {
        const struct wait_totals *waits = &stall->waits[kind];
        if (waits->stuck_usec > 0)
            json_object_set_new(kinds, wait_kind_name(kind),
                                OBJECT({"stuck_usec", field_count(waits->stuck_usec)},
                                       {"session_usec", field_count(waits->session_usec)},
                                       {"longest_usec", field_count(waits->longest_usec)},
                                       {"sessions", field_count(waits->sessions)},
                                       {"query_id", query_id_of(waits->query_id)}));
    }
    return kinds;
}

json_t *stall_record(const struct stall *stall)
{
    const struct tick *last = &stall->last;
    double seconds = seconds_of(stall->interval_usec + 1);
    const struct judgement judgement = stall_judge(stall);
    json_t *shares = json_object();

    for (enum source each = 0; each < SOURCES; each++)
        json_object_set_new(shares, source_name(each),
                            field_share_if(true, stall_share(stall, each)));
    return OBJECT(
        {"start_usec", field_count(stall->start_usec)},
        {"duration_usec",
         field_count(stall->end_usec > stall->start_usec ? stall->end_usec - stall->start_usec
                                                         : 0)},
        {"verdict", field_text(verdict_name(judgement.main.verdict))},
        {"confidence", field_text(confidence_name(judgement.confidence))},
        {"share", field_share_if(true, judgement.main.share)}, {"who", who_of(&judgement.main)},
        {"also", second_cause_of(&judgement.second)},
        {"writeback_share", field_share_if(true, judgement.writeback_share)},
        {"waits", waits_of(stall)}, {"waited_usec", field_count(stall->waited_usec)},
        {"slow_usec", field_count(stall->flush_usec)},
        {"longest_usec", field_count(stall->longest_usec)},
        {"throttled_usec", field_count(stall->throttled_usec)},
        {"frozen_usec", field_count(stall->frozen_usec)}, {"shares", shares},
        {"process", text_if_any(stall->parties[ROLE_OTHER].name)},
        {"requests_per_second", field_rounded_if(true, (double)stall->completed.count / seconds)},
        {"bytes_per_second", field_rounded_if(true, (double)stall->completed.bytes / seconds)},
        {"request_usec",
         field_rounded_if(stall->completed.count, tally_mean_usec(stall->completed))},
        {"queue", field_share_if(true, seconds_of(stall->completed.latency_usec) / seconds)},
        {"cache_bytes", field_count_if(last->cache_bytes, last->cache_bytes)},
        {"demand_iops", field_rounded_if(true, last->demand_iops)},
        {"capacity_iops", field_rounded_if(last->capacity_iops > 0, last->capacity_iops)});
}
