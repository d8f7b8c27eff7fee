#include "ceiling.h"

/* It forgives a burst that it had no say in, but never one range of the drain's. */
#define MIN_DEBT_BYTES 4194304.0

bool ceiling_is_set(const struct ceiling *ceiling)
{
    return ceiling->bytes_per_second > 0;
}

bool ceiling_is_reached(const struct ceiling *ceiling)
{
    return ceiling_is_set(ceiling) && ceiling->credit <= 0;
}

void ceiling_refill(struct ceiling *ceiling, double seconds)
{
    refill(&ceiling->credit, (double)ceiling->bytes_per_second, seconds, 0);
}

void ceiling_charge(struct ceiling *ceiling, uint64_t bytes)
{
    if (ceiling_is_set(ceiling))
        ceiling->credit = fmax(ceiling->credit - (double)bytes,
                               -fmax(MIN_DEBT_BYTES, (double)ceiling->bytes_per_second));
}

uint64_t ceiling_room_bytes(const struct ceiling *ceiling)
{
    return ceiling_is_set(ceiling) ? (uint64_t)fmax(0, ceiling->credit) : UINT64_MAX;
}

double ceiling_pass_seconds(const struct ceiling *ceiling, uint64_t bytes)
{
    return ceiling_is_set(ceiling) ? (double)bytes / (double)ceiling->bytes_per_second : 0;
}
