/* Works out whose requests a device has served, from the processes that the probes have seen. */
#pragma once

#include "daemon/manager.h"

struct senders {
    struct sender *all;
    size_t count;
};

/* Takes what has been seen since the last call. */
struct senders senders_take(struct manager *manager);

/* Fills in the tick's `sent` and `other`, as they look from that cluster. */
void senders_credit(const struct senders *senders, const struct cluster *cluster,
                    const struct device *device, struct tick *tick);
