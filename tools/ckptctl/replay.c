/* Runs core/ on a trace. The loop is open: the samples follow the original decisions. */
#include "base/cleanup.h"
#include "commands.h"
#include "core/policy/lease.h"
#include "core/trace/stall_json.h"
#include "core/trace/trace.h"
#include "output.h"
#include "protocol/json.h"
#include "protocol/values.h"
#include "stalls.h"

#define MAX_NAMES 1024

/* A device, or a cluster. */
struct subject {
    char *name;
    struct pacer pacer;
    uint64_t usec, limited_usec[LIMITS], drained_bytes;
    struct lease_state lease;
    struct stall_finder finder;
};

struct subjects {
    struct subject *all[MAX_NAMES];
    size_t count;
};

struct replay {
    struct subjects devices, clusters;
    json_t *stalls;
};

static struct subject *find_subject(const struct subjects *subjects, const char *name)
{
    for (size_t i = 0; i < subjects->count; i++)
        if (strcmp(subjects->all[i]->name, name) == 0)
            return subjects->all[i];
    return NULL;
}

/* `known` is what a new one starts from. */
static struct subject *subject_named(struct subjects *subjects, const char *name,
                                     const struct knowledge *known)
{
    struct subject *subject = find_subject(subjects, name);

    if (subject || subjects->count == MAX_NAMES)
        return subject;
    subject = subjects->all[subjects->count++] = must(calloc(1, sizeof(*subject)));
    subject->name = must(strdup(name));
    pacer_init(&subject->pacer, known);
    return subject;
}

static void free_subjects(struct subjects *subjects)
{
    for (size_t i = 0; i < subjects->count; i++) {
        free(subjects->all[i]->name);
        free(subjects->all[i]);
    }
}

static void add_stall(struct replay *replay, const struct subject *cluster)
{
    json_t *stall = OBJECT({"cluster", field_text(cluster->name)});

    json_object_update_new(stall, stall_record(&cluster->finder.stall));
    json_array_append_new(replay->stalls, stall);
}

static void take_step(struct subject *device, const struct traced_step *traced)
{
    uint64_t usec = traced->step.sample.interval_usec;

    controller_charge(&device->pacer.controller, traced->charged);
    device->limited_usec[pacer_step(&device->pacer, &traced->step).limit] += usec;
    device->usec += usec;
    device->drained_bytes += traced->charged.bytes;
}

/* A line of a kind that a later daemon has added is passed over. */
static bool take_line(struct replay *replay, const json_t *line)
{
    struct knowledge known = {0};
    struct traced_step step;
    struct situation situation;
    struct tick tick;
    struct subject *subject;

    if (has(line, "device"))
        return trace_read_device(line, &known) &&
               subject_named(&replay->devices, string_at(line, "device"), &known);
    if (has(line, "step")) {
        if (!trace_read_step(line, &step) ||
            !(subject = subject_named(&replay->devices, string_at(line, "step"), &known)))
            return false;
        take_step(subject, &step);
    } else if (has(line, "report")) {
        if (!trace_read_report(line, &situation) ||
            !(subject = subject_named(&replay->clusters, string_at(line, "report"), &known)))
            return false;
        const struct subject *device = find_subject(&replay->devices, string_at(line, "on"));
        situation.controller = device ? &device->pacer.controller : NULL;
        lease_answer(&subject->lease, &situation);
    } else if (has(line, "tick")) {
        if (!trace_read_tick(line, &tick) ||
            !(subject = subject_named(&replay->clusters, string_at(line, "tick"), &known)))
            return false;
        if (stall_observe(&subject->finder, &tick))
            add_stall(replay, subject);
    }
    return json_is_object(line);
}

static int take_lines(struct replay *replay, FILE *file, const char *path)
{
    CLEANUP(free_memory) char *text = NULL;
    size_t room = 0, number = 0;

    for (ssize_t length; (length = getline(&text, &room, file)) > 0;) {
        json_auto_t *line = json_loads(text, 0, NULL);
        if (++number == 1 && number_at(line, "trace") != 1)
            return complain("%s is no trace that this version can read; if it is compressed, use "
                            "zcat and \"-\"",
                            path);
        /* A recording that was killed ends in half a line. */
        if (!take_line(replay, line) && text[length - 1] == '\n')
            return complain("%s:%zu: a value is missing or makes no sense", path, number);
    }
    if (ferror(file))
        return complain("%s: %s", path, strerror(errno));
    return number ? EXIT_SUCCESS : complain("%s is empty", path);
}

static json_t *device_result(const struct subject *device)
{
    const struct knowledge *known = &device->pacer.controller.estimator.known;
    struct capacity capacity = knowledge_capacity(known);
    json_t *limits = json_object();

    for (enum limit each = 0; each < LIMITS; each++)
        json_object_set_new(limits, limit_name(each), field_count(device->limited_usec[each]));
    return OBJECT(
        {"name", field_text(device->name)}, {"steps", field_count(device->pacer.steps)},
        {"duration_usec", field_count(device->usec)},
        {"drained_bytes", field_count(device->drained_bytes)},
        {"capacity", OBJECT({"iops", field_rounded_if(capacity.iops > 0, capacity.iops)},
                            {"bytes_per_second", field_rounded_if(capacity.bytes_per_second > 0,
                                                                  capacity.bytes_per_second)})},
        {"cache_bytes", field_count_if(known->cache_bytes, known->cache_bytes)},
        {"pace_iops", field_rounded_if(true, controller_pace_rate(&device->pacer.controller))},
        {"limited_usec", limits});
}

static void print_device(const json_t *device)
{
    const json_t *capacity = json_object_get(device, "capacity");
    const char *limit;
    json_t *usec;

    heading("Device %s, %.0f steps in %s", string_at(device, "name"), number_at(device, "steps"),
            DURATION_AT(device, "duration_usec"));
    if (has(capacity, "iops"))
        row("Capacity", "%.0f requests a second", number_at(capacity, "iops"));
    if (has(capacity, "bytes_per_second"))
        row("Capacity", "%s a second", BYTES_AT(capacity, "bytes_per_second"));
    if (has(device, "cache_bytes"))
        row("Write cache", "about %s", BYTES_AT(device, "cache_bytes"));
    row("Pace", "%.0f requests a second at the end", number_at(device, "pace_iops"));
    json_object_foreach (json_object_get(device, "limited_usec"), limit, usec)
        if (json_integer_value(usec) > 0)
            row("Limit", "%s, for %s", limit, as_duration(json_number_value(usec)).text);
}

static void print_result(struct replay *replay, bool as_json)
{
    json_t *devices = json_array(), *clusters = json_array(), *each;
    json_auto_t *result = OBJECT({"devices", devices}, {"clusters", clusters},
                                 {"stalls", json_incref(replay->stalls)});
    size_t i;

    for (i = 0; i < replay->clusters.count; i++) {
        const struct subject *cluster = replay->clusters.all[i];
        if (stall_is_running(&cluster->finder))
            add_stall(replay, cluster);
        if (cluster->lease.reported_usec)
            json_array_append_new(clusters,
                                  OBJECT({"name", field_text(cluster->name)},
                                         {"leases_granted", field_count(cluster->lease.grants)},
                                         {"leases_deferred", field_count(cluster->lease.waits)}));
    }
    for (i = 0; i < replay->devices.count; i++)
        json_array_append_new(devices, device_result(replay->devices.all[i]));
    if (as_json) {
        print_json(result);
        return;
    }
    json_array_foreach (devices, i, each) {
        print_device(each);
        putchar('\n');
    }
    json_array_foreach (clusters, i, each) {
        heading("Cluster %s", string_at(each, "name"));
        row("Leases", "%.0f granted, and %.0f deferred", number_at(each, "leases_granted"),
            number_at(each, "leases_deferred"));
        putchar('\n');
    }
    json_array_foreach (replay->stalls, i, each) {
        stall_print(each, string_at(each, "cluster"));
        putchar('\n');
    }
    paragraph("%zu %s.", i, i == 1 ? "stall" : "stalls");
}

static int run(const struct options *options)
{
    bool is_stdin = strcmp(options->operand, "-") == 0;
    CLEANUP(close_file) FILE *file = is_stdin ? stdin : fopen(options->operand, "re");
    if (!file)
        return complain("%s: %s", options->operand, strerror(errno));

    json_auto_t *stalls = json_array();
    struct replay replay = {.stalls = stalls};
    int status = take_lines(&replay, file, is_stdin ? "the input" : options->operand);
    if (status == EXIT_SUCCESS)
        print_result(&replay, options->json);
    free_subjects(&replay.devices);
    free_subjects(&replay.clusters);
    return status;
}

const struct command replay_command = {
    .name = "replay",
    .operand = "FILE",
    .summary = "run the controller and the verdicts on a trace",
    .details = "Feeds a trace to this version's controller and verdicts, and shows what they make "
               "of it. It needs no daemon. FILE may be \"-\", for the standard input.",
    .example = "zcat night.trace.gz | ckptctl replay -",
    .run = run,
};
