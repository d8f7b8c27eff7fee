/* What a device has been doing, whoever asked it to. */
#pragma once

#include "core/measure/meter.h"
#include "daemon/inventory/device.h"

struct traffic {
    uint64_t sampled_usec;
    uint32_t in_flight;
    uint64_t oldest_read_usec, oldest_write_usec;
    struct meter reads, writes, drained;
    struct work unsampled_drain;
    uint64_t unseen_bytes; /* that checkpointers have claimed to write */

    /* Summed until the diagnosis forgets it. */
    struct lately {
        struct tally completed, reads, cache_flushes;
        uint64_t served;
        struct work traffic;
        uint64_t frozen_usec;
    } lately;
};

struct traffic *traffic_new(void);

/* A sample with the interval since the last one, and with what the device has done in it. */
struct sample traffic_sample(struct device *device, uint64_t now_usec);

void traffic_note_frozen(struct traffic *traffic, uint64_t usec);
void traffic_forget_lately(struct traffic *traffic);

/* Both charge the controller. A checkpointer's claim counts as far as the device bears it out. */
void traffic_charge_drain(struct device *device, struct work work);
void traffic_charge_claim(struct device *device, uint64_t requests, uint64_t bytes);
