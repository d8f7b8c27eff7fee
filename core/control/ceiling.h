/* The operator's max_rate, as a bucket of bytes. */
#pragma once

#include "core/measure/sample.h"

/* The zero value limits nothing. */
struct ceiling {
    uint64_t bytes_per_second;
    double credit; /* negative when overdrawn */
};

bool ceiling_is_set(const struct ceiling *ceiling);
bool ceiling_is_reached(const struct ceiling *ceiling);

void ceiling_refill(struct ceiling *ceiling, double seconds);
void ceiling_charge(struct ceiling *ceiling, uint64_t bytes);

/* What may be written now, or UINT64_MAX. */
uint64_t ceiling_room_bytes(const struct ceiling *ceiling);

double ceiling_pass_seconds(const struct ceiling *ceiling, uint64_t bytes);
