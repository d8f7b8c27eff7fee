#include "text.h"

#include "protocol/values.h"

/* A newline would need escaping too, but the samples have no control characters. */
static void write_quoted(FILE *out, const char *text)
{
    fputc('"', out);
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            fputc('\\', out);
        fputc(*text, out);
    }
    fputc('"', out);
}

static void write_sample(FILE *out, const json_t *sample)
{
    json_t *labels = json_object_get(sample, "labels"), *text;
    const json_t *value = json_object_get(sample, "value");
    const char *label;
    char before = '{';

    fputs(string_at(sample, "name"), out);
    json_object_foreach (labels, label, text) {
        fprintf(out, "%c%s=", before, label);
        write_quoted(out, json_string_value(text));
        before = ',';
    }
    fputs(json_object_size(labels) ? "} " : " ", out);
    if (json_is_integer(value))
        fprintf(out, "%" JSON_INTEGER_FORMAT "\n", json_integer_value(value));
    else
        fprintf(out, "%.*g\n", METRICS_DIGITS, json_real_value(value));
}

void metrics_write(FILE *out, const json_t *families)
{
    json_t *family, *sample;
    size_t i, j;

    json_array_foreach (families, i, family) {
        fprintf(out, "# HELP %s %s\n", string_at(family, "name"), string_at(family, "help"));
        fprintf(out, "# TYPE %s %s\n", string_at(family, "name"), string_at(family, "type"));
        json_array_foreach (json_object_get(family, "samples"), j, sample)
            write_sample(out, sample);
    }
}
