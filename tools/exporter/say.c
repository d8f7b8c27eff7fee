#include "say.h"

#include "base/text.h"

void say(const char *format, ...)
{
    PRINTABLE(text, format);
    fprintf(stderr, "ckptd-exporter: %s\n", text);
}
