#include "text.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Returns the length of the character, or zero if it is not well-formed. */
static size_t decode(const unsigned char *bytes, uint32_t *code)
{
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = bytes[0] < 0x80   ? 1
                    : bytes[0] < 0xc0 ? 0
                    : bytes[0] < 0xe0 ? 2
                    : bytes[0] < 0xf0 ? 3
                    : bytes[0] < 0xf8 ? 4
                                      : 0;

    *code = length == 1 ? bytes[0] : bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }
    bool valid = *code >= lowest[length] && *code <= 0x10ffff && (*code < 0xd800 || *code > 0xdfff);
    return valid ? length : 0;
}

/* Control characters, the no-break space, line separators, and the marks that reorder text. */
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static char *escape(const char *bytes, bool controls)
{
    char *text = must(malloc(4 * strlen(bytes) + 1)), *out = text;

    while (*bytes) {
        uint32_t code;
        size_t length = decode((const unsigned char *)bytes, &code);
        if (length == 0 || (controls && is_control(code))) {
            out += snprintf(out, sizeof("\\xNN"), "\\x%02x", (unsigned char)*bytes++);
        } else {
            out = mempcpy(out, bytes, length);
            bytes += length;
        }
    }
    *out = '\0';
    return text;
}

char *text_as_utf8(const char *bytes)
{
    return escape(bytes, false);
}

char *text_as_printable(const char *bytes)
{
    return escape(bytes, true);
}

char *text_format(const char *format, va_list list)
{
    char *text;
    return must(vasprintf(&text, format, list) < 0 ? NULL : text);
}

char *format_message(const char *format, ...)
{
    va_list list;
    va_start(list, format);
    char *message = text_format(format, list);
    va_end(list);
    return message;
}
