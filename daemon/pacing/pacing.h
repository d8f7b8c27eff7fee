/*
 * Pacing has two loops around the core. On a timer, step.c takes each device from a sample to the
 * drain's next job. On each report, answer.c takes a checkpointer to its lease.
 */
#pragma once

#include "snapshot.h"

/* Makes and frees this layer's state. */
void pacing_note_change(const struct change *change, const struct stored *stored);

/* Steps every device. Returns how soon the next step is wanted, or UINT64_MAX. */
uint64_t pacing_step(struct inventory *inventory, struct snapshot *snapshot);
