/* Prometheus's text format. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* The most digits that a double gives back as they went in. */
#define METRICS_DIGITS 15

/* `families` is what metrics_of returns. */
void metrics_write(FILE *out, const json_t *families);
