#include "commands.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "output.h"
#include "protocol/json.h"
#include "protocol/values.h"
#include "tools/client/client.h"

/* The most that the daemon gives at once. */
#define PAGE_RECORDS 1000

#define SCREENFUL_RECORDS 20

json_t *request_about(const struct options *options, const char *method)
{
    json_t *request = request_for(method);

    if (options->cluster)
        json_object_set_new(request, "cluster", field_text(options->cluster));
    return request;
}

static void keep_named(json_t *objects, const json_t *names)
{
    for (size_t i = json_array_size(objects), j; i-- > 0;) {
        const json_t *name = json_object_get(json_array_get(objects, i), "name");
        for (j = 0; j < json_array_size(names) && !json_equal(name, json_array_get(names, j));)
            j++;
        if (j == json_array_size(names))
            json_array_remove(objects, i);
    }
}

char *narrow_status(const struct options *options, json_t *status)
{
    json_t *clusters = json_object_get(status, "clusters");

    if (!options->cluster)
        return NULL;
    json_auto_t *names = json_pack("[o]", field_text(options->cluster));
    keep_named(clusters, names);
    json_object_del(status, "pauses"); /* the cluster shows its own */
    keep_named(json_object_get(status, "devices"),
               json_object_get(json_array_get(clusters, 0), "devices"));
    return json_array_size(clusters)
               ? NULL
               : format_message("no cluster \"%s\" is watched; status lists those that are",
                                options->cluster);
}

json_t *fetch_status(const struct options *options, char **error)
{
    json_auto_t *status = client_call(options->socket, request_for("status"), error);

    return status && !(*error = narrow_status(options, status)) ? json_incref(status) : NULL;
}

char *fetch_pages(const struct options *options, const char *method, const char *key,
                  uint64_t limit, page_handler *handle, void *context)
{
    json_int_t before_id = 0;
    char *error = NULL;

    for (uint64_t count = 0, most = limit ?: UINT64_MAX; count < most;) {
        json_t *request = request_about(options, method);
        json_object_set_new(request, "limit", field_count(MIN(most - count, PAGE_RECORDS)));
        json_object_set_new(request, "since_usec", field_count(options->since_usec));
        if (options->until_usec)
            json_object_set_new(request, "until_usec", field_count(options->until_usec));
        if (count > 0)
            json_object_set_new(request, "before_id", json_integer(before_id));

        json_auto_t *reply = client_call(options->socket, request, &error);
        json_t *page = json_object_get(reply, key);
        if (json_array_size(page) == 0)
            break;
        count += json_array_size(page);
        before_id = json_integer_value(json_object_get(json_array_get(page, 0), "id"));
        handle(page, context);
        if (!is_true(reply, "more"))
            break;
    }
    return error;
}

static void prepend_page(json_t *page, void *records)
{
    json_array_extend(page, records);
    json_array_clear(records);
    json_array_extend(records, page);
}

json_t *fetch_records(const struct options *options, const char *method, const char *key,
                      uint64_t limit, char **error)
{
    json_auto_t *records = json_array();

    *error = fetch_pages(options, method, key, limit, prepend_page, records);
    return *error ? NULL : json_incref(records);
}

static json_t *or_complain(json_t *result, char **error)
{
    if (!result)
        complain("%s", *error);
    return result;
}

json_t *ask(const struct options *options, json_t *request)
{
    CLEANUP(free_memory) char *error = NULL;
    return or_complain(client_call(options->socket, request, &error), &error);
}

json_t *ask_status(const struct options *options)
{
    CLEANUP(free_memory) char *error = NULL;
    return or_complain(fetch_status(options, &error), &error);
}

uint64_t records_wanted(const struct options *options)
{
    bool wants_all = options->since_usec || options->json || options->csv;

    return options->limit ?: wants_all ? 0 : SCREENFUL_RECORDS;
}

json_t *ask_records(const struct options *options, const char *method, const char *key)
{
    CLEANUP(free_memory) char *error = NULL;
    uint64_t limit = records_wanted(options);
    json_auto_t *records = or_complain(fetch_records(options, method, key, limit, &error), &error);

    /* A cluster that has gone still has its history, but a misspelt name must not pass for calm. */
    if (records && json_array_size(records) == 0 && options->cluster) {
        json_auto_t *ever =
            fetch_records(&(struct options){.socket = options->socket, .cluster = options->cluster},
                          method, key, 1, &error);
        json_auto_t *status = json_array_size(ever) ? json_true() : ask_status(options);
        if (!status)
            return NULL;
    }
    return json_incref(records);
}
