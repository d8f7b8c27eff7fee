/* Works out whose requests a device has served, from the processes that the probes have seen. */
#pragma once

#include "core/verdict/stall.h"
#include "daemon/inventory/inventory.h"

/* Whoever has lately dirtied the most on a device, outside the watched clusters. */
struct top_dirtier {
    struct party party;
    double dirty_bytes;
    bool is_written; /* that accounts for the last tick's writes of unwatched files */
};

struct senders {
    const struct inventory *inventory;
    struct sender *all;
    struct file_id *homes; /* for each, its data directory if it is known to be PostgreSQL's */
    size_t count;
};

/* Takes what has been seen since the last call. */
struct senders senders_take(const struct inventory *inventory);
void senders_free(struct senders *senders);

/* Fills in the tick's senders and the parties among them, as they look from that cluster. */
void senders_credit(const struct senders *senders, const struct cluster *cluster,
                    const struct device *device, struct tick *tick);
