/* A stall's record in words. A verdict from a later daemon is shown by its name. */
#pragma once

#include <jansson.h>

/* The records of 0.1.0 know only of slow flushes. */
const char *stall_waited_key(const json_t *stall);

/* Of the stall, or of its second cause. The result is a new string. */
char *verdict_title(const json_t *cause);

/* It takes account of what was on already. Both arguments may be the same. */
const char *verdict_remedy(const json_t *cause, const json_t *stall);
