/* Markup is printed as it is. Whatever came from the daemon must go through here. */
#pragma once

#include <jansson.h>

#include "figures.h"

__attribute__((format(printf, 1, 2))) void html_text(const char *format, ...);

/* Text in an element, such as "p" or "p class='note'". */
__attribute__((format(printf, 2, 3))) void html_element(const char *tag, const char *format, ...);

#define HTML_NOTE(...) html_element("p class='note'", __VA_ARGS__)

/* From the doctype to the start of the body, and from its end. */
void html_begin(const char *title);
void html_end(void);

typedef struct figure formatter(double value);

struct figure as_count(double count);

/* What is too small to show does not read as zero. */
struct figure as_rate(double rate);
struct figure as_percent(double share);
struct figure as_latency(double usec);

/* The field in that format, or "unknown". */
struct figure figure_at(const json_t *object, const char *key, formatter *format);

#define SHOWN(object, key, format) figure_at(object, key, format).text

static inline const char *plural(double count)
{
    return count == 1 ? "" : "s";
}
