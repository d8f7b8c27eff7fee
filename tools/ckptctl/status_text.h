#pragma once

#include <jansson.h>

void status_print(const json_t *status);
