/* Names and paths are bytes of somebody else's choosing. These keep them text. */
#pragma once

#include <stdarg.h>

#include "cleanup.h"

/* Both return a new string, in which each offending byte has become \xNN. */
char *text_as_utf8(const char *bytes);

/* Also escapes what a terminal or a log would act on. */
char *text_as_printable(const char *bytes);

/* Both format into a new string, with nothing escaped. */
__attribute__((format(printf, 1, 2))) char *format_message(const char *format, ...);
__attribute__((format(printf, 1, 0))) char *text_format(const char *format, va_list list);

/* In a function that takes a format, declares `text`: the message, made printable. */
#define PRINTABLE(text, format)                                                                    \
    va_list list;                                                                                  \
    va_start(list, format);                                                                        \
    CLEANUP(free_memory) char *raw = text_format(format, list);                                    \
    va_end(list);                                                                                  \
    CLEANUP(free_memory) char *(text) = text_as_printable(raw)
