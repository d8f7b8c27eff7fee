/* What doctor finds. Each check adds to an array of objects. */
#pragma once

#include <jansson.h>

#include "base/text.h"

void found_fine(json_t *findings, const char *subject, char *message);

/* Advice is worth considering. A problem endangers data, or keeps ckptd from its work. */
void found_advice(json_t *findings, const char *subject, char *message, char *fix);
void found_problem(json_t *findings, const char *subject, char *message, char *fix);

/* At any level. */
void found(json_t *findings, const char *level, const char *subject, char *message, char *fix);

/* Adds to the last finding: the value that it advises, and the file that sets it now, or NULL. */
void found_setting(json_t *findings, const char *value, const char *file);

/* All but that one take over their strings, which this makes. */
#define SAY format_message
