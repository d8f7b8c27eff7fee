/* Learns what a device can take from the traffic that is there. */
#pragma once

#include "estimator_state.h"

/* What the kernel's queue for a device usually holds. The rest of a burst waits unseen. */
#define QUEUE_REQUESTS 128

void estimator_init(struct estimator *estimator);
void estimator_observe(struct estimator *estimator, const struct sample *sample);

/* `completed` are the writes of the interval that began with `requests` being sent at once. */
void estimator_note_burst(struct estimator *estimator, uint64_t requests, struct tally completed);

/* How long writes have to wait, beyond what they take alone, for the device to be measured. */
double estimator_telling_wait_usec(const struct estimator *estimator);

/* For a device that has turned out to be much faster than was learned. */
void estimator_forget(struct estimator *estimator);
