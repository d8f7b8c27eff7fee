#include "report_json.h"

#include "output.h"
#include "protocol/json.h"

/* Takes over `object`, and leaves out its braces. */
static void print_members(const char *before, json_t *object)
{
    fputs(before, stdout);
    json_dumpf(object, stdout, PRINTED_JSON | JSON_EMBED);
    json_decref(object);
}

static void print_records(const char *key, const struct records *records)
{
    printf(",\"%s\":[", key);
    for (size_t i = 0; i < records->count; i++) {
        print_members(i ? ",{" : "{", record_unpack(records->at[i]));
        putchar('}');
    }
    putchar(']');
}

void report_print_json(const struct report *report)
{
    print_members("{", json_incref(report->head));
    fputs(",\"clusters\":[", stdout);
    for (size_t i = 0; i < report->cluster_count; i++) {
        const struct report_cluster *cluster = &report->clusters[i];
        print_members(i ? ",{" : "{", OBJECT({"name", field_text(cluster->name)},
                                             {"watched", json_boolean(cluster->is_watched)}));
        print_records("points", &cluster->points);
        print_records("checkpoints", &cluster->checkpoints);
        print_records("stalls", &cluster->stalls);
        print_members(",", OBJECT({"total", json_incref(cluster->total)}));
        print_records("stretches", &cluster->stretches);
        print_members(",", OBJECT({"verdicts", json_incref(cluster->verdicts)},
                                  {"forecast", json_incref(cluster->forecast)}));
        putchar('}');
    }
    puts("]}");
}
