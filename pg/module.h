/* The module's settings, and its start. */
#pragma once

#include <stdbool.h>

extern bool ckptd_enabled;
extern char *ckptd_socket;

/* From start.c or from passive.c, as the Makefile chooses. */
void module_start(void);
