#include "csv.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "figures.h"

/* A spreadsheet would run a cell that begins like a formula. */
static void print_text(const char *raw)
{
    CLEANUP(free_memory) char *printable = text_as_printable(raw);
    const char *text = printable;

    fputs(*text && strchr("=+-@\t\r", *text) ? "\"'" : "\"", stdout);
    for (; *text; text++)
        printf("%s%c", *text == '"' ? "\"" : "", *text);
    putchar('"');
}

static void print_cell(const json_t *value)
{
    putchar(',');
    if (json_is_string(value))
        print_text(json_string_value(value));
    else if (json_is_number(value))
        printf("%.*f", json_is_real(value) ? 3 : 0, json_number_value(value));
}

void csv_print(const json_t *records, const struct csv_column *columns)
{
    json_t *record;
    size_t i;

    fputs("start,end", stdout);
    for (const struct csv_column *each = columns; each->heading; each++)
        printf(",%s", each->heading);
    putchar('\n');

    json_array_foreach (records, i, record) {
        printf("%s,%s",
               has(record, "start_usec") ? as_utc(number_at(record, "start_usec")).text : "",
               has(record, "time_usec") ? as_utc(number_at(record, "time_usec")).text : "");
        for (const struct csv_column *each = columns; each->heading; each++)
            print_cell(
                json_object_get(each->object ? json_object_get(record, each->object) : record,
                                each->key ?: each->heading));
        putchar('\n');
    }
}
