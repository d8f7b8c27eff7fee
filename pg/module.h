/* The module's settings. */
#pragma once

#include <stdbool.h>

extern bool ckptd_enabled;
extern char *ckptd_socket;
