/* All that ckptctl prints passes through here, to be made safe for a terminal and to be folded. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "figures.h"

enum tone {
    TONE_PLAIN,
    TONE_GOOD,
    TONE_WARY,
    TONE_BAD
};

/* Is the output a terminal that takes escape sequences? NO_COLOR only takes the colours away. */
bool output_is_screen(void);

__attribute__((format(printf, 1, 2))) void heading(const char *format, ...);
__attribute__((format(printf, 1, 2))) void paragraph(const char *format, ...);
__attribute__((format(printf, 2, 3))) void row(const char *label, const char *format, ...);
__attribute__((format(printf, 3, 4))) void toned_row(enum tone tone, const char *label,
                                                     const char *format, ...);

/* On one line, in ASCII. */
#define PRINTED_JSON (JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6))
void print_json(const json_t *value);

/* To stderr. Returns EXIT_FAILURE. */
__attribute__((format(printf, 1, 2))) int complain(const char *format, ...);
