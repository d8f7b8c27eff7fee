#include "output.h"

#include <string.h>
#include <wchar.h>

#include "base/text.h"

#define COLUMNS 79
#define INDENT  14

bool output_is_screen(void)
{
    const char *terminal = getenv("TERM");
    return isatty(STDOUT_FILENO) && terminal && strcmp(terminal, "dumb") != 0;
}

static void set_style(const char *code)
{
    const char *refusal = getenv("NO_COLOR");

    if (output_is_screen() && !(refusal && *refusal))
        printf("\033[%sm", code);
}

/* Where the text is to be broken: at its last space that fits, or else at the margin. */
static size_t line_bytes(const char *text, int room)
{
    size_t at = 0, space = 0;

    while (text[at]) {
        wchar_t character;
        size_t bytes = 1;
        while ((text[at + bytes] & 0xc0) == 0x80)
            bytes++;
        space = text[at] == ' ' ? at : space;
        room -= mbtowc(&character, text + at, bytes) > 0 && wcwidth(character) == 2 ? 2 : 1;
        if (room < 0)
            return space ?: at;
        at += bytes;
    }
    return at;
}

static void fold(const char *text, int column, int indent)
{
    for (;; column = printf("%*s", indent, "")) {
        size_t bytes = line_bytes(text, COLUMNS - column);
        printf("%.*s\n", (int)bytes, text);
        text += bytes + (text[bytes] == ' ');
        if (!*text)
            return;
    }
}

void heading(const char *format, ...)
{
    PRINTABLE(text, format);
    set_style("1");
    fold(text, 0, INDENT);
    set_style("");
}

void paragraph(const char *format, ...)
{
    PRINTABLE(text, format);
    fold(text, 0, 0);
}

void row(const char *label, const char *format, ...)
{
    PRINTABLE(text, format);
    fold(text, printf("  %-*s", INDENT - 2, label), INDENT);
}

void toned_row(enum tone tone, const char *label, const char *format, ...)
{
    static const char *const codes[] = {"", "32", "33", "1;31"};

    PRINTABLE(text, format);
    set_style(codes[tone]);
    int column = printf("  %-*s", INDENT - 2, label);
    set_style("");
    fold(text, column, INDENT);
}

void print_json(const json_t *value)
{
    json_dumpf(value, stdout, PRINTED_JSON);
    putchar('\n');
}

int complain(const char *format, ...)
{
    PRINTABLE(text, format);
    fprintf(stderr, "ckptctl: %s\n", text);
    return EXIT_FAILURE;
}
