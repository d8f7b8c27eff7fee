/* Redirects the server executable's calls to a C library function, in this process only. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct redirection {
    const char *symbol;
    void *target;
};

/* Installs all of them, or none. Calls made by this module are not affected. */
bool redirect_imports(const struct redirection *redirections, size_t count);
