/* A set of numbers below a limit. Summary levels find the next member quickly, however sparse. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#define BITSET_LEVELS 4
#define BITSET_NONE   UINT64_MAX

struct bitset {
    uint64_t *words[BITSET_LEVELS]; /* a bit at one level says that a word below is not zero */
    uint64_t word_counts[BITSET_LEVELS];
};

/* The limit itself may be asked about. */
static inline bool bitset_init(struct bitset *set, uint64_t limit)
{
    bool allocated = true;

    for (int level = 0; level < BITSET_LEVELS; level++) {
        limit = set->word_counts[level] = limit / 64 + 1;
        set->words[level] = calloc(limit, sizeof(uint64_t));
        allocated &= set->words[level] != NULL;
    }
    return allocated;
}

static inline void bitset_free(struct bitset *set)
{
    for (int level = 0; level < BITSET_LEVELS; level++)
        free(set->words[level]);
}

static inline bool bitset_has(const struct bitset *set, uint64_t number)
{
    return set->words[0][number / 64] >> (number % 64) & 1;
}

static inline void bitset_add(struct bitset *set, uint64_t number)
{
    for (int level = 0; level < BITSET_LEVELS; level++, number /= 64)
        set->words[level][number / 64] |= UINT64_C(1) << (number % 64);
}

static inline void bitset_remove(struct bitset *set, uint64_t number)
{
    for (int level = 0; level < BITSET_LEVELS; level++, number /= 64)
        if ((set->words[level][number / 64] &= ~(UINT64_C(1) << (number % 64))) != 0)
            break;
}

/* The least member from `number` on, or BITSET_NONE. */
static inline uint64_t bitset_next(const struct bitset *set, uint64_t number)
{
    int level = 0;

    while (number / 64 < set->word_counts[level]) {
        uint64_t bits = set->words[level][number / 64] >> (number % 64);
        if (bits) {
            number += (uint64_t)__builtin_ctzll(bits);
            while (level-- > 0)
                number = number * 64 + (uint64_t)__builtin_ctzll(set->words[level][number]);
            return number;
        }
        number = level + 1 < BITSET_LEVELS ? (level++, number / 64 + 1) : (number | 63) + 1;
    }
    return BITSET_NONE;
}
