/* Diagnosis explains and records what has happened. It steers nothing. */
#pragma once

#include "daemon/inventory/inventory.h"

/* Makes and frees this layer's state. */
void diagnosis_note_change(const struct change *change, struct inventory *inventory);

/* About once a second. The pool reads the clusters' control files. */
void diagnosis_tick(struct inventory *inventory, struct pool *pool, uint64_t interval_usec);
