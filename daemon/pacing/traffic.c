#include "traffic.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "core/control/pacer.h"

/* So much may be claimed before the device has been seen to write it. */
#define MAX_UNSEEN_BYTES (UINT64_C(64) << 20)

struct traffic *traffic_new(void)
{
    struct traffic *traffic = must(calloc(1, sizeof(*traffic)));

    traffic->sampled_usec = now_usec();
    return traffic;
}

struct sample traffic_sample(struct device *device, uint64_t now)
{
    struct traffic *t = device->traffic;
    struct disk_counters fresh = volumes_measure(device->probes, &device->volumes);
    struct sample sample = {.interval_usec = now - t->sampled_usec,
                            .reads = fresh.reads,
                            .writes = fresh.writes,
                            .cache_flushes = fresh.cache_flushes,
                            .in_flight = fresh.in_flight,
                            .discards = fresh.discards,
                            .traffic = fresh.traffic,
                            .is_located = device->probes,
                            .served = fresh.served,
                            .limited = device_take_limited(device),
                            .drained = t->unsampled_drain};

    t->sampled_usec = now;
    t->in_flight = fresh.in_flight;
    t->unsampled_drain = (struct work){0};
    t->unseen_bytes -= MIN(t->unseen_bytes, fresh.writes.bytes);
    meter_add(&t->reads, fresh.reads, sample.interval_usec);
    meter_add(&t->writes, fresh.writes, sample.interval_usec);
    meter_add(&t->drained, (struct tally){sample.drained.requests, sample.drained.bytes, 0},
              sample.interval_usec);
    t->lately.completed = tally_add(t->lately.completed, tally_add(fresh.reads, fresh.writes));
    t->lately.reads = tally_add(t->lately.reads, fresh.reads);
    t->lately.cache_flushes = tally_add(t->lately.cache_flushes, fresh.cache_flushes);
    t->lately.served += fresh.served;
    t->lately.traffic = work_add(t->lately.traffic, fresh.traffic);
    return sample;
}

void traffic_note_frozen(struct traffic *traffic, uint64_t usec)
{
    traffic->lately.frozen_usec = MAX(traffic->lately.frozen_usec, usec);
}

void traffic_forget_lately(struct traffic *traffic)
{
    traffic->lately = (struct lately){0};
}

void traffic_charge_drain(struct device *device, struct work work)
{
    controller_charge(&device->pacer->controller, work);
    device->traffic->unsampled_drain = work_add(device->traffic->unsampled_drain, work);
}

void traffic_charge_claim(struct device *device, uint64_t requests, uint64_t bytes)
{
    bytes = MIN(bytes, MAX_UNSEEN_BYTES - device->traffic->unseen_bytes);
    device->traffic->unseen_bytes += bytes;
    controller_charge(&device->pacer->controller,
                      work_scattered(MIN(requests, bytes / BLOCK_BYTES), bytes));
}
