/* What doctor finds. Each check adds to an array of objects. */
#pragma once

#include <jansson.h>

#include "base/text.h"

void found_fine(json_t *findings, const char *subject, char *message);

/* Advice is worth considering. A problem endangers data, or keeps ckptd from its work. */
void found_advice(json_t *findings, const char *subject, char *message, char *fix);
void found_problem(json_t *findings, const char *subject, char *message, char *fix);

/* The three above take over their strings, which this makes. */
#define SAY format_message
