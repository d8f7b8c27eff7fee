#include "settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/un.h>

#include "cleanup.h"

static const char *const policies[] = {"adaptive", "observe", NULL};
static const char *const probes_modes[] = {"auto", "on", "off", NULL};

/* Each is 1024 times the one before, as in postgresql.conf. */
static const char *const units[] = {"B", "kB", "MB", "GB", NULL};

static int find_word(const char *const *words, const char *text)
{
    for (int i = 0; words[i]; i++)
        if (strcasecmp(words[i], text) == 0)
            return i;
    return -1;
}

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
    if (!strpbrk(path, " \t;#")) {
        fputs(path, out);
        return;
    }
    fputc('"', out);
    for (; *path; path++)
        fprintf(out, "%s%c", *path == '"' ? "\"" : "", *path);
    fputc('"', out);
}

static const char *parse_policy(const char *text, void *field)
{
    int index = find_word(policies, text);
    if (index < 0)
        return "adaptive or observe";
    *(enum policy *)field = (enum policy)index;
    return NULL;
}

const char *policy_name(enum policy policy)
{
    return policies[policy];
}

static void print_policy(FILE *out, const void *field)
{
    fputs(policy_name(*(const enum policy *)field), out);
}

static const char *parse_boolean(const char *text, void *field)
{
    int index = find_word(
        (const char *const[]){"no", "yes", "off", "on", "false", "true", "0", "1", NULL}, text);
    if (index < 0)
        return "yes or no";
    *(bool *)field = index % 2;
    return NULL;
}

static void print_boolean(FILE *out, const void *field)
{
    fputs(*(const bool *)field ? "yes" : "no", out);
}

static const char *parse_probes(const char *text, void *field)
{
    bool on = false;
    if (strcasecmp(text, probes_modes[PROBES_AUTO]) == 0)
        *(enum probes_mode *)field = PROBES_AUTO;
    else if (parse_boolean(text, &on) == NULL)
        *(enum probes_mode *)field = on ? PROBES_ON : PROBES_OFF;
    else
        return "auto, on or off";
    return NULL;
}

static void print_probes(FILE *out, const void *field)
{
    fputs(probes_modes[*(const enum probes_mode *)field], out);
}

static const char *parse_rate(const char *text, void *field)
{
    if (strcasecmp(text, "none") == 0 || strcmp(text, "0") == 0) {
        *(uint64_t *)field = 0;
        return NULL;
    }

    char *rest, unit[8];
    uint64_t number = strtoull(text, &rest, 10);
    size_t length = (size_t)snprintf(unit, sizeof(unit), "%s", rest + strspn(rest, " \t"));
    if (length > 2 && length < sizeof(unit) && strcasecmp(unit + length - 2, "/s") == 0)
        unit[length - 2] = '\0';

    int power = find_word(units, unit);
    if (!isdigit((unsigned char)text[0]) || power < 0)
        return "none, or a whole number of kB, MB or GB a second, such as 64MB";
    if (number > UINT64_C(1) << (40 - 10 * power) || number << (10 * power) < 8192)
        return "between 8kB and 1024GB a second";
    *(uint64_t *)field = number << (10 * power);
    return NULL;
}

static void print_rate(FILE *out, const void *field)
{
    uint64_t number = *(const uint64_t *)field;
    size_t power = 0;

    for (; number > 0 && number % 1024 == 0 && units[power + 1]; power++)
        number /= 1024;
    if (number > 0)
        fprintf(out, "%" PRIu64 "%s", number, units[power]);
    else
        fputs("none", out);
}

#define SETTING(name, sections, fallback, parse, print)                                            \
    {                                                                                              \
#name, sections, fallback, offsetof(struct settings, name), parse, print                   \
    }

const struct setting settings_table[SETTING_COUNT] = {
    SETTING(runtime_dir, IN_DAEMON, "/run/ckptd", parse_socket_directory, print_path),
    SETTING(state_dir, IN_DAEMON, "/var/lib/ckptd", parse_path, print_path),
    SETTING(data_directory, IN_CLUSTER, NULL, parse_path, print_path),
    SETTING(policy, IN_DAEMON | IN_CLUSTER, "adaptive", parse_policy, print_policy),
    SETTING(probes, IN_DAEMON, "auto", parse_probes, print_probes),
    SETTING(pace_fast_checkpoints, IN_DAEMON | IN_CLUSTER, "no", parse_boolean, print_boolean),
    SETTING(max_rate, IN_DAEMON, "none", parse_rate, print_rate),
};

void settings_free(struct settings *settings)
{
    free(settings->runtime_dir);
    free(settings->state_dir);
    free(settings->data_directory);
}
