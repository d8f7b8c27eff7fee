/* Variables that release what they hold when they go out of scope, and allocation. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CLEANUP(function) __attribute__((cleanup(function)))
#define LENGTH(array)     (sizeof(array) / sizeof((array)[0]))

static inline void close_fd(const int *fd)
{
    int cause = errno;
    if (*fd >= 0)
        close(*fd);
    errno = cause;
}

static inline void close_dir(DIR **dir)
{
    if (*dir)
        closedir(*dir);
}

static inline void close_file(FILE **file)
{
    if (*file)
        fclose(*file);
}

static inline void free_memory(void *pointer)
{
    free(*(void **)pointer);
}

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* A program may change how must() ends it. These are weak, so that no source file is needed. */
__attribute__((weak)) int out_of_memory_status = EXIT_FAILURE;
__attribute__((weak)) const char *out_of_memory_hint = "";

/* PostgreSQL carries on without the daemon, so with no memory left it is best to go. */
static inline void *must(void *allocated)
{
    if (!allocated) {
        fprintf(stderr, "%s: out of memory%s\n", program_invocation_short_name, out_of_memory_hint);
        _exit(out_of_memory_status);
    }
    return allocated;
}

/* Makes room for element `count` of an array that only ever grows through this function. */
static inline void *grow(void *array, size_t count, size_t element_bytes)
{
    return count & (count - 1) ? array
                               : must(reallocarray(array, count ? 2 * count : 1, element_bytes));
}
