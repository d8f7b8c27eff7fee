#include "methods.h"

#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/diagnosis/slow_fsyncs.h"
#include "daemon/pacing/losses.h"
#include "daemon/state/pauses.h"
#include "protocol/json.h"
#include "status.h"

#define MAX_RECORDS     1000
#define DEFAULT_RECORDS 100

#define MAX_PAUSE_USEC (USEC_PER_SEC * 86400 * 366)

json_t *refusal(const char *format, ...)
{
    va_list list;

    va_start(list, format);
    CLEANUP(free_memory) char *cause = text_format(format, list);
    va_end(list);
    return OBJECT({"error", field_text(cause)});
}

enum parameter {
    TAKES_CLUSTER = 1,
    TAKES_LIMIT = 2,
    TAKES_PERIOD = 4,
    TAKES_DURATION = 8
};

struct call {
    const struct view *view;
    struct state_file *pauses;
    struct query query;
    uint64_t duration_usec;
    const struct cluster *cluster; /* that the query names, if it is watched */
};

static struct outcome reply(json_t *fields)
{
    return (struct outcome){.reply = fields};
}

static struct outcome no_such_cluster(const struct call *call)
{
    return reply(
        refusal("no cluster \"%s\" is watched; status lists those that are", call->query.cluster));
}

static struct outcome call_status(const struct call *call)
{
    return reply(status_of(call->view));
}

static struct outcome call_files(const struct call *call)
{
    size_t limit = MIN(call->query.limit, SLOW_FSYNCS);

    if (call->query.cluster && !call->cluster)
        return no_such_cluster(call);
    if (!call->view->inventory->probes)
        return reply(refusal("only the probes see single files, and they are off: %s",
                             call->view->probes_reason));

    json_t *clusters = json_array();
    FOR_EACH_CLUSTER (each, &call->view->inventory->clusters)
        if (!call->cluster || each == call->cluster)
            json_array_append_new(
                clusters, OBJECT({"name", field_text(each->name)},
                                 {"data_directory", field_text(each->data_directory)},
                                 {"dirtiest_files", status_dirtiest_files(call->view, each, limit)},
                                 {"slowest_files", slow_fsyncs_list(each->slow_fsyncs, limit)}));
    return reply(OBJECT({"clusters", clusters}));
}

static struct outcome call_archive(const struct call *call)
{
    return (struct outcome){.query = call->query};
}

static struct outcome call_subscribe(const struct call *call)
{
    return (struct outcome){
        .reply = OBJECT({"event", field_text("sample")}, {"data", status_of(call->view)}),
        .stream = STREAM_EVENTS};
}

static struct outcome call_trace(const struct call *call)
{
    return (struct outcome){
        .reply = OBJECT({"trace", field_count(1)}, {"version", field_text(CKPTD_VERSION)}),
        .stream = STREAM_TRACE};
}

static struct outcome call_pauses(const struct call *call)
{
    return reply(pauses_status(call->pauses));
}

static struct outcome call_pause(const struct call *call)
{
    if (call->query.cluster && !call->cluster)
        return no_such_cluster(call);
    pauses_add(call->pauses, call->query.cluster,
               call->duration_usec ? calendar_usec() + call->duration_usec : NO_END);
    inventory_apply_pauses(call->view->inventory);
    return call_pauses(call);
}

static struct outcome call_resume(const struct call *call)
{
    const char *name = call->query.cluster;

    if (name && !call->cluster && !pauses_have(call->pauses, name))
        return no_such_cluster(call);
    if (name && pauses_have(call->pauses, NULL))
        return reply(
            refusal("all clusters are paused; resume them all, and pause the others by name"));
    pauses_remove(call->pauses, name);
    inventory_apply_pauses(call->view->inventory);
    return call_pauses(call);
}

static struct outcome call_clear(const struct call *call)
{
    json_t *cleared = write_errors_messages(&call->view->inventory->stored->write_errors);

    losses_clear(call->view->inventory);
    return reply(OBJECT({"cleared", cleared}));
}

static struct outcome call_reload(const struct call *call)
{
    call->view->reload(call->view->context);

    const char *error = call->view->reload_error;

    return reply(error ? refusal("%s (the old settings stay in force)", error)
                       : OBJECT({"reloaded", field_text(call->view->config_path)}));
}

#define TAKES_QUERY (TAKES_CLUSTER | TAKES_LIMIT | TAKES_PERIOD)

static const struct method {
    const char *name;
    struct outcome (*call)(const struct call *call);
    unsigned parameters;
    enum record_kind kind;
    bool changes;
} methods[] = {
    {.name = "status", .call = call_status},
    {"files", call_files, .parameters = TAKES_CLUSTER | TAKES_LIMIT},
    {"history", call_archive, TAKES_QUERY, .kind = RECORD_CHECKPOINT},
    {"stalls", call_archive, TAKES_QUERY, .kind = RECORD_STALL},
    {"timeline", call_archive, TAKES_QUERY, .kind = RECORD_POINT},
    {.name = "subscribe", .call = call_subscribe},
    {.name = "trace", .call = call_trace},
    {.name = "pauses", .call = call_pauses},
    {"pause", call_pause, TAKES_CLUSTER | TAKES_DURATION, .changes = true},
    {"resume", call_resume, TAKES_CLUSTER, .changes = true},
    {"reload", call_reload, .changes = true},
    {"clear", call_clear, .changes = true},
};

static const struct cluster *cluster_named(const struct inventory *inventory, const char *name)
{
    FOR_EACH_CLUSTER (cluster, &inventory->clusters) {
        CLEANUP(free_memory) char *shown = text_as_utf8(cluster->name);
        if (strcmp(shown, name) == 0)
            return cluster;
    }
    return NULL;
}

/* Returns a refusal, or NULL. A misspelt key is refused, or a pause of one would be of all. */
static json_t *read_parameter(const struct method *method, const char *key, const json_t *value,
                              struct call *call)
{
    const struct {
        const char *key;
        enum parameter parameter;
        uint64_t *field;
        json_int_t least, most;
    } numbers[] = {
        {"limit", TAKES_LIMIT, &call->query.limit, 1, MAX_RECORDS},
        {"since_usec", TAKES_PERIOD, &call->query.since_usec, 0, INT64_MAX},
        {"until_usec", TAKES_PERIOD, &call->query.until_usec, 0, INT64_MAX},
        {"before_id", TAKES_PERIOD, &call->query.before_id, 1, INT64_MAX},
        {"duration_usec", TAKES_DURATION, &call->duration_usec, 1, MAX_PAUSE_USEC},
    };

    if (strcmp(key, "method") == 0)
        return NULL;
    if (strcmp(key, "cluster") == 0 && (method->parameters & TAKES_CLUSTER)) {
        if (!(call->query.cluster = json_string_value(value)))
            return refusal("\"cluster\" must be a name");
        call->cluster = cluster_named(call->view->inventory, call->query.cluster);
        return NULL;
    }
    for (size_t i = 0; i < LENGTH(numbers); i++) {
        if (strcmp(key, numbers[i].key) != 0 || !(method->parameters & numbers[i].parameter))
            continue;
        json_int_t number = json_integer_value(value);
        if (!json_is_integer(value) || number < numbers[i].least || number > numbers[i].most)
            return refusal("\"%s\" must be a whole number from %lld to %lld", key, numbers[i].least,
                           numbers[i].most);
        *numbers[i].field = (uint64_t)number;
        return NULL;
    }
    return refusal("%s takes no \"%s\"", method->name, key);
}

struct outcome method_call(const struct view *view, const json_t *request, bool is_administrator)
{
    const char *name = json_string_value(json_object_get(request, "method")), *key;
    const struct method *method = methods;
    json_t *value, *refused;

    if (!name)
        return reply(
            refusal("a request is a JSON object on one line, such as {\"method\":\"status\"}"));
    while (strcmp(method->name, name) != 0)
        if (++method == methods + LENGTH(methods))
            return reply(
                refusal("unknown method; this version has status, files, history, stalls, "
                        "timeline, subscribe, trace, pauses, pause, resume, reload and clear"));
    if (method->changes && !is_administrator)
        return reply(refusal("only root and the daemon's own user may %s; use sudo", name));

    struct call call = {
        .view = view,
        .pauses = view->inventory->stored->pauses,
        .query = {.kind = method->kind, .until_usec = UINT64_MAX, .limit = DEFAULT_RECORDS}};
    json_object_foreach ((json_t *)request, key, value)
        if ((refused = read_parameter(method, key, value, &call)))
            return reply(refused);
    return method->call(&call);
}
