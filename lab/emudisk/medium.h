/* What the emulated disk holds, and which parts of it are broken. It knows nothing of time. */
#pragma once

#include <stddef.h>

#include "bitset.h"

#define MEDIUM_MAX_FAULTS 64

struct fault {
    bool is_write;
    uint64_t offset, bytes;
};

struct medium {
    char *data;
    uint64_t size_bytes;
    struct bitset used; /* the blocks that medium_store() has given anything but zeros */
    struct fault faults[MEDIUM_MAX_FAULTS];
    size_t fault_count;
};

bool medium_init(struct medium *medium, uint64_t size_bytes);
void medium_free(struct medium *medium);
void medium_store(struct medium *medium, const char *buffer, uint64_t offset, uint64_t bytes);

/* Parses "reads|writes OFFSET BYTES". Returns 0 or a negative errno. */
int medium_add_fault(struct medium *medium, const char *text);
bool medium_fails(const struct medium *medium, bool is_write, uint64_t offset, uint64_t bytes);

/* Creates a sparse image of what has been stored. Returns 0 or a negative errno. */
int medium_save(const struct medium *medium, const char *path);
