#include "say.h"

#include "base/cleanup.h"
#include "base/text.h"

void say(const char *format, ...)
{
    va_list list;

    va_start(list, format);
    CLEANUP(free_memory) char *raw = text_format(format, list);
    va_end(list);

    CLEANUP(free_memory) char *text = text_as_printable(raw);
    fprintf(stderr, "ckptd-exporter: %s\n", text);
}
