#pragma once

#include <jansson.h>

void stall_print(const json_t *stall, const char *cluster);
