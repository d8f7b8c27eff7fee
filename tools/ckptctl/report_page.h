#pragma once

#include <jansson.h>

/* Prints as HTML what `ckptctl report --json` would print. */
void page_print(const json_t *report);
