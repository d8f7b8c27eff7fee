#include "settings.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/units.h"

static const char *parse_path(const char *text, void *field)
{
    size_t length = strlen(text);
    if (text[0] != '/')
        return "an absolute path";
    if (length >= PATH_MAX)
        return "a path of at most 4095 bytes";

    while (length > 1 && text[length - 1] == '/')
        length--;
    *(char **)field = must(strndup(text, length));
    return NULL;
}

static const char *parse_socket_directory(const char *text, void *field)
{
    if (strlen(text) + sizeof("/ckptd.sock") > sizeof(((struct sockaddr_un *)0)->sun_path))
        return "a path of at most 96 bytes, so that the sockets' names fit";
    return parse_path(text, field);
}

static void print_path(FILE *out, const void *field)
{
    const char *path = *(char *const *)field;
    if (!strpbrk(path, " \t\v\f;#")) {
        fputs(path, out);
        return;
    }
    fputc('"', out);
    for (; *path; path++)
        fprintf(out, "%s%c", *path == '"' ? "\"" : "", *path);
    fputc('"', out);
}

static enum policy find_policy(const char *word, size_t length)
{
    enum policy policy = 0;

    while (length > 0 && strchr(" \t", word[length - 1]))
        length--;
    while (policy < POLICIES && (strlen(policy_name(policy)) != length ||
                                 strncasecmp(policy_name(policy), word, length) != 0))
        policy++;
    return policy;
}

static const char *parse_policy(const char *text, void *field)
{
    unsigned set = 0;

    for (bool more = strcasecmp(text, "observe") != 0; more; text += more) {
        text += strspn(text, " \t");
        size_t length = strcspn(text, ",");
        enum policy policy = find_policy(text, length);
        if (policy == POLICIES)
            return "observe, or one or more of adaptive, fsync-ratio, write-ramp, fsync-spread, "
                   "fsync-pause and early-writeback, with commas between";
        set |= 1U << policy;
        text += length;
        more = *text == ',';
    }
    *(unsigned *)field = set;
    return NULL;
}

struct policy_list policies_as_text(unsigned set)
{
    struct policy_list list = {"observe"};
    size_t length = 0;

    for (enum policy policy = 0; policy < POLICIES; policy++)
        if (policy_is_in(set, policy))
            length += (size_t)snprintf(list.text + length, sizeof(list.text) - length, "%s%s",
                                       length ? ", " : "", policy_name(policy));
    return list;
}

static void print_policy(FILE *out, const void *field)
{
    fputs(policies_as_text(*(const unsigned *)field).text, out);
}

/* Returns 0 for no, 1 for yes, 2 for auto, and otherwise -1. */
static int parse_switch(const char *text)
{
    static const char *const words[] = {"no", "yes", "off", "on", "false", "true", "0", "1"};

    for (size_t i = 0; i < LENGTH(words); i++)
        if (strcasecmp(words[i], text) == 0)
            return (int)(i % 2);
    return strcasecmp(text, "auto") == 0 ? 2 : -1;
}

static const char *parse_fast_pacing(const char *text, void *field)
{
    static const enum fast_pacing modes[] = {FAST_PACING_NO, FAST_PACING_YES, FAST_PACING_AUTO};
    int position = parse_switch(text);

    if (position < 0)
        return "auto, yes or no";
    *(enum fast_pacing *)field = modes[position];
    return NULL;
}

static void print_fast_pacing(FILE *out, const void *field)
{
    enum fast_pacing mode = *(const enum fast_pacing *)field;

    fputs(mode == FAST_PACING_AUTO ? "auto" : mode == FAST_PACING_YES ? "yes" : "no", out);
}

static const char *parse_probes(const char *text, void *field)
{
    static const enum probes_mode modes[] = {PROBES_OFF, PROBES_ON, PROBES_AUTO};
    int position = parse_switch(text);

    if (position < 0)
        return "auto, on or off";
    *(enum probes_mode *)field = modes[position];
    return NULL;
}

const char *probes_mode_name(enum probes_mode mode)
{
    return mode == PROBES_AUTO ? "auto" : mode == PROBES_ON ? "on" : "off";
}

static void print_probes(FILE *out, const void *field)
{
    fputs(probes_mode_name(*(const enum probes_mode *)field), out);
}

static const char *parse_rate(const char *text, void *field)
{
    if (strcasecmp(text, "none") == 0 || strcmp(text, "0") == 0) {
        *(uint64_t *)field = 0;
        return NULL;
    }

    size_t length = strlen(text);
    if (length > 2 && strcasecmp(text + length - 2, "/s") == 0)
        length -= 2;
    CLEANUP(free_memory) char *size = must(strndup(text, length));
    double bytes = units_parse_bytes(size);

    if (bytes < 0)
        return "none, or a number of kB, MB or GB a second, such as 64MB";
    if (bytes < 8192 || bytes > 0x1p40)
        return "between 8kB and 1024GB a second";
    *(uint64_t *)field = (uint64_t)bytes;
    return NULL;
}

static void print_rate(FILE *out, const void *field)
{
    static const char *const units[] = {"B", "kB", "MB", "GB"};
    uint64_t number = *(const uint64_t *)field;
    size_t power = 0;

    for (; number > 0 && number % 1024 == 0 && power < LENGTH(units) - 1; power++)
        number /= 1024;
    if (number > 0)
        fprintf(out, "%" PRIu64 "%s", number, units[power]);
    else
        fputs("none", out);
}

static const char *parse_duration(const char *text, void *field)
{
    double usec = units_parse_usec(text);

    if (usec < 0)
        return "a number of ms or s, such as 20ms";
    if (usec < 1e3 || usec > 60e6)
        return "between 1ms and 60s";
    *(uint64_t *)field = (uint64_t)usec;
    return NULL;
}

static void print_duration(FILE *out, const void *field)
{
    uint64_t usec = *(const uint64_t *)field;

    if (usec % USEC_PER_SEC == 0)
        fprintf(out, "%" PRIu64 "s", usec / USEC_PER_SEC);
    else
        fprintf(out, "%.8gms", (double)usec / 1e3);
}

static const char *parse_ratio(const char *text, void *field)
{
    double ratio = units_parse_number(text);

    if (ratio < 0 || ratio > 2)
        return "a number from 0 to 2, such as 0.5";
    *(double *)field = ratio;
    return NULL;
}

static void print_ratio(FILE *out, const void *field)
{
    fprintf(out, "%g", round(*(const double *)field * 1e4) / 1e4);
}

#define FIELD(name) offsetof(struct settings, name)

const struct setting settings_table[SETTING_COUNT] = {
    {"runtime_dir", IN_DAEMON, "/run/ckptd", FIELD(runtime_dir), parse_socket_directory,
     print_path},
    {"state_dir", IN_DAEMON, "/var/lib/ckptd", FIELD(state_dir), parse_path, print_path},
    {"data_directory", IN_CLUSTER, NULL, FIELD(data_directory), parse_path, print_path},
    {"policy", IN_DAEMON | IN_CLUSTER, "adaptive", FIELD(policy), parse_policy, print_policy},
    {"probes", IN_DAEMON, "auto", FIELD(probes), parse_probes, print_probes},
    {"pace_fast_checkpoints", IN_DAEMON | IN_CLUSTER, "auto", FIELD(pace_fast_checkpoints),
     parse_fast_pacing, print_fast_pacing},
    {"max_rate", IN_DAEMON, "none", FIELD(max_rate), parse_rate, print_rate},
    {"commit_latency_target", IN_DAEMON, "50ms", FIELD(commit_latency_target), parse_duration,
     print_duration},
    {"fsync_ratio", IN_DAEMON, "1", FIELD(policy_settings.fsync_ratio), parse_ratio, print_ratio},
    {"fsync_ratio_threshold", IN_DAEMON, "1s", FIELD(policy_settings.fsync_ratio_threshold_usec),
     parse_duration, print_duration},
    {"fsync_pause", IN_DAEMON, "3s", FIELD(policy_settings.fsync_pause_usec), parse_duration,
     print_duration},
};

void settings_free(struct settings *settings)
{
    free(settings->runtime_dir);
    free(settings->state_dir);
    free(settings->data_directory);
}
