/* A stall's record, in words. Both return a new string, with nothing escaped. */
#pragma once

#include <jansson.h>

/* Such as "the kernel's flusher". */
char *verdict_title(const json_t *stall);

char *verdict_evidence(const json_t *stall);

/* What to do about it. */
const char *verdict_remedy(const json_t *stall);
