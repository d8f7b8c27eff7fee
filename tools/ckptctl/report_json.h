#pragma once

#include "report_data.h"

/* As one object on a line. Only one record is unpacked at a time. */
void report_print_json(const struct report *report);
