/* The evidence in a stall's record, in words. Each returns a new string of whole sentences. */
#pragma once

#include <jansson.h>

#include "core/trace/stall_words.h"

/* Of the stall, or of its second cause. It is empty if nobody is named. */
char *verdict_who(const json_t *cause);

/* Who waited, and for what. */
char *verdict_waits(const json_t *stall);

/* What the device was doing. It is empty if nobody waited for that. */
char *verdict_evidence(const json_t *stall);
