/* Names and paths are bytes of somebody else's choosing. These keep them text. */
#pragma once

#include <stdarg.h>

/* Both return a new string, in which each offending byte has become \xNN. */
char *text_as_utf8(const char *bytes);

/* Also escapes what a terminal or a log would act on. */
char *text_as_printable(const char *bytes);

/* Both format into a new string, with nothing escaped. */
__attribute__((format(printf, 1, 2))) char *format_message(const char *format, ...);
__attribute__((format(printf, 1, 0))) char *text_format(const char *format, va_list list);
