#include "stall_json.h"

#include "protocol/json.h"

json_t *stall_record(const struct stall *stall)
{
    const struct tick *last = &stall->last;
    double seconds = seconds_of(stall->interval_usec + 1);
    json_t *shares = json_object();

    for (enum source each = 0; each < SOURCES; each++)
        json_object_set_new(shares, source_name(each),
                            field_share_if(true, stall_share(stall, each)));
    return OBJECT(
        {"start_usec", field_count(stall->start_usec)},
        {"duration_usec",
         field_count(stall->end_usec > stall->start_usec ? stall->end_usec - stall->start_usec
                                                         : 0)},
        {"verdict", field_text(verdict_name(stall_verdict(stall)))},
        {"slow_usec", field_count(stall->slow_usec)},
        {"longest_usec", field_count(stall->longest_usec)},
        {"throttled_usec", field_count(stall->throttled_usec)},
        {"frozen_usec", field_count(stall->frozen_usec)}, {"shares", shares},
        {"process", field_text(stall->other[0] ? stall->other : NULL)},
        {"requests_per_second", field_rounded_if(true, (double)stall->completed.count / seconds)},
        {"bytes_per_second", field_rounded_if(true, (double)stall->completed.bytes / seconds)},
        {"request_usec",
         field_rounded_if(stall->completed.count, tally_mean_usec(stall->completed))},
        {"queue", field_share_if(true, seconds_of(stall->completed.latency_usec) / seconds)},
        {"demand_iops", field_rounded_if(true, last->demand_iops)},
        {"capacity_iops", field_rounded_if(last->capacity_iops > 0, last->capacity_iops)});
}
