#include "memory.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int failure_status = EXIT_FAILURE;

/* complain() would need memory. */
void *memory_or_exit(void *allocated)
{
    if (!allocated) {
        fputs("ckptctl: out of memory; ask for less, with --since or --cluster\n", stderr);
        _exit(failure_status);
    }
    return allocated;
}

static void *allocate(size_t bytes)
{
    return memory_or_exit(malloc(bytes));
}

void memory_guard(int exit_status)
{
    failure_status = exit_status;
    json_set_alloc_funcs(allocate, free);
}
