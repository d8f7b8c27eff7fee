/* Works out whose requests a device has served, from the processes that the probes have seen. */
#pragma once

#include "core/verdict/stall.h"
#include "daemon/inventory/inventory.h"

/* Whoever has lately dirtied the most on a device, outside the watched clusters. */
struct top_dirtier {
    char name[PROCESS_NAME_BYTES];
    double dirty_bytes;
    bool is_written; /* that accounts for the last tick's writes of unwatched files */
};

struct senders {
    const struct inventory *inventory;
    struct sender *all;
    size_t count;
};

/* Takes what has been seen since the last call. */
struct senders senders_take(const struct inventory *inventory);

/* Fills in the tick's `sent` and `other`, as they look from that cluster. */
void senders_credit(const struct senders *senders, const struct cluster *cluster,
                    const struct device *device, struct tick *tick);
