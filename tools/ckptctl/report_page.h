#pragma once

#include "report_data.h"

/* Prints as HTML what `ckptctl report --json` would print. */
void page_print(const struct report *report);
