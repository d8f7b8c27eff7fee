#include "config.h"

#include <ctype.h>
#include <ini.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "cleanup.h"
#include "log.h"

#define MAX_LINE_BYTES (2 * PATH_MAX)
#define BLANKS         " \t"

struct parser {
    FILE *file;
    const char *path;
    int line;
    struct config *config;
    struct config_section *section;
    char *error;
};

/* Takes over `cause`. Returns false, for the caller to pass on. */
static bool refuse(struct parser *parser, char *cause)
{
    if (!parser->error)
        parser->error = format_message("%s:%d: %s", parser->path, parser->line, cause);
    free(cause);
    return false;
}

#define REFUSE(parser, ...) refuse(parser, format_message(__VA_ARGS__))

static bool is_blank_or_comment(const char *text)
{
    return strchr(";#", text[strspn(text, BLANKS)]) != NULL; /* strchr finds the end, too */
}

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    for (size_t end = strlen(text); end > 0 && strchr(BLANKS, text[end - 1]); end--)
        text[end - 1] = '\0';
    return text;
}

/* Strips quotes or a trailing comment, in place. Within quotes, a doubled quote stands for one. */
static bool unquote(struct parser *parser, char *text)
{
    char quote = text[0];
    if (quote != '"' && quote != '\'') {
        char *end = text;
        while (*end && !(strchr(";#", *end) && (end == text || strchr(BLANKS, end[-1]))))
            end++;
        *end = '\0';
        trim(text);
        return true;
    }

    char *in = text + 1, *out = text;
    for (; *in && (*in != quote || in[1] == quote); in++) {
        in += *in == quote;
        *out++ = *in;
    }
    if (!*in)
        return REFUSE(parser, "the closing quote is missing");
    *out = '\0';
    return is_blank_or_comment(in + 1) || REFUSE(parser, "there is text after the closing quote");
}

static bool begin_cluster(struct parser *parser, char *name)
{
    struct config *config = parser->config;

    if ((name[0] == '"' || name[0] == '\'') && !unquote(parser, name))
        return false;
    name = trim(name);
    if (!*name)
        return REFUSE(parser, "a cluster needs a name, as in [cluster main]");
    if (strlen(name) >= MAX_NAME_BYTES || strpbrk(name, "\"'"))
        return REFUSE(parser, "a cluster's name has at most %d bytes, and no quotes in it",
                      MAX_NAME_BYTES - 1);
    if (config->cluster_count == MAX_CLUSTERS)
        return REFUSE(parser, "at most %d clusters can be watched", MAX_CLUSTERS);
    for (size_t i = 0; i < config->cluster_count; i++)
        if (strcmp(config->clusters[i].name, name) == 0)
            return REFUSE(parser, "[cluster %s] is already on line %d; give this one another name",
                          name, config->clusters[i].line);

    config->clusters = grow(config->clusters, config->cluster_count, sizeof(*config->clusters));
    parser->section = &config->clusters[config->cluster_count++];
    *parser->section = (struct config_section){.line = parser->line};
    snprintf(parser->section->name, MAX_NAME_BYTES, "%s", name);
    return true;
}

static bool begin_section(struct parser *parser, char *header)
{
    char *end = strchr(header, ']');
    if (!end || !is_blank_or_comment(end + 1))
        return REFUSE(parser, "a section's line must be [daemon] or [cluster NAME], and no more");
    *end = '\0';

    char *title = trim(header + 1);
    size_t word = strcspn(title, BLANKS);
    if (word == strlen("cluster") && strncasecmp(title, "cluster", word) == 0)
        return begin_cluster(parser, trim(title + word));
    parser->section = &parser->config->daemon;
    return strcasecmp(title, "daemon") == 0 ||
           REFUSE(parser, "unknown section [%s]; use [daemon] or [cluster NAME]", title);
}

static void skip_line_feed(FILE *file)
{
    int byte = getc(file);
    if (byte != '\n')
        ungetc(byte, file);
}

/* inih reports neither line numbers nor empty sections, so the lines pass through here. */
static char *next_line(char *line, int size, void *stream)
{
    struct parser *parser = stream;
    int length = 0, byte;

    parser->line++;
    while (!parser->error && (byte = getc(parser->file)) != '\n') {
        if (byte == EOF && length == 0)
            return NULL;
        if (byte == '\r')
            skip_line_feed(parser->file);
        if (byte == EOF || byte == '\r')
            break;

        if (byte == '\0')
            REFUSE(parser, "there is a zero byte; if the file is UTF-16, save it as UTF-8");
        else if (length == size - 2)
            REFUSE(parser, "the line is longer than %d bytes", length);
        line[length++] = (char)byte;
        if (length == 3 && memcmp(line, "\xef\xbb\xbf", 3) == 0)
            length = 0;
    }
    line[length] = '\0';

    char *text = line + strspn(line, BLANKS);
    if (!parser->error && text[0] == '[' && begin_section(parser, text))
        line[0] = '\0';
    return parser->error ? NULL : line;
}

static size_t edit_distance(const char *typed, const char *key)
{
    size_t row[32], length = MIN(strlen(key), LENGTH(row) - 1);

    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *typed; typed++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (tolower((unsigned char)*typed) != key[j - 1]);
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

static const struct setting *find_setting(struct parser *parser, const char *key)
{
    bool in_daemon = parser->section == &parser->config->daemon;
    const struct setting *nearest = settings_table;

    for (size_t i = 1; i < SETTING_COUNT; i++)
        if (edit_distance(key, settings_table[i].key) < edit_distance(key, nearest->key))
            nearest = &settings_table[i];

    size_t distance = edit_distance(key, nearest->key);
    const char *kind = in_daemon ? "daemon" : "cluster ", *name = parser->section->name;
    if (distance > 3)
        REFUSE(parser, "unknown key \"%s\" in [%s%s]; see docs/configuration.md", key, kind, name);
    else if (distance > 0)
        REFUSE(parser, "unknown key \"%s\" in [%s%s]; did you mean \"%s\"?", key, kind, name,
               nearest->key);
    else if (!(nearest->sections & (in_daemon ? IN_DAEMON : IN_CLUSTER)))
        REFUSE(parser, "%s belongs in [%s]", nearest->key, in_daemon ? "cluster NAME" : "daemon");
    return parser->error ? NULL : nearest;
}

static int on_value(void *user, const char *unused, const char *key, const char *raw)
{
    struct parser *parser = user;
    if (!parser->section)
        return REFUSE(parser, "\"%s\" comes before any section; put [daemon] above it", key);
    const struct setting *setting = find_setting(parser, key);
    if (!setting)
        return false;

    int *line = &parser->section->key_lines[setting - settings_table];
    if (*line)
        return REFUSE(parser, "%s is already set on line %d; keep one", setting->key, *line);
    *line = parser->line;

    CLEANUP(free_memory) char *value = must(strdup(raw));
    if (!unquote(parser, value))
        return false;
    const char *expected =
        setting->parse(value, (char *)&parser->section->settings + setting->offset);
    return !expected || REFUSE(parser, "%s must be %s, not \"%s\"", setting->key, expected, value);
}

static int key_line(const struct config_section *section, size_t offset)
{
    for (size_t i = 0; i < SETTING_COUNT; i++)
        if (settings_table[i].offset == offset)
            return section->key_lines[i];
    return 0;
}

#define KEY_LINE(section, name) key_line(section, offsetof(struct settings, name))

static void fill_in_the_rest(struct parser *parser)
{
    struct config_section *daemon = &parser->config->daemon;

    for (size_t i = 0; i < SETTING_COUNT; i++)
        if (!daemon->key_lines[i] && settings_table[i].fallback)
            settings_table[i].parse(settings_table[i].fallback,
                                    (char *)&daemon->settings + settings_table[i].offset);

    for (size_t i = 0; i < parser->config->cluster_count; i++) {
        struct config_section *cluster = &parser->config->clusters[i];
        if (!KEY_LINE(cluster, policy))
            cluster->settings.policy = daemon->settings.policy;
        if (!KEY_LINE(cluster, pace_fast_checkpoints))
            cluster->settings.pace_fast_checkpoints = daemon->settings.pace_fast_checkpoints;

        parser->line = cluster->line;
        if (!cluster->settings.data_directory)
            REFUSE(parser, "[cluster %s] needs a data_directory", cluster->name);
    }
}

char *config_parse(FILE *file, const char *path, struct config *config)
{
    struct parser parser = {.file = file, .path = path, .config = config};

    *config = (struct config){0};
    ini_allow_multiline = false;
    ini_allow_inline_comments = false; /* inih would cut a quoted value at one */
    ini_stop_on_first_error = true;
    ini_use_stack = true;
    ini_max_line = MAX_LINE_BYTES;

    if (ini_parse_stream(next_line, &parser, on_value, &parser) != 0)
        REFUSE(&parser, "expected \"key = value\", a [section] or a # comment");
    if (ferror(file))
        REFUSE(&parser, "cannot read: %s", strerror(errno));
    if (!parser.error)
        fill_in_the_rest(&parser);
    if (parser.error)
        config_free(config);
    return parser.error;
}

char *config_read(const char *path, struct config *config)
{
    CLEANUP(close_file) FILE *file = fopen(path, "re");
    if (!file)
        return format_message("%s: %s; name a readable file with --config", path, strerror(errno));
    return config_parse(file, path, config);
}

static int stat_directory(const char *path, struct stat *st)
{
    return stat(path, st) < 0 ? errno : S_ISDIR(st->st_mode) ? 0 : ENOTDIR;
}

/* The daemon creates its own directories, but not their parents. */
static char *check_own_directory(const char *path, int line, const char *key, const char *directory)
{
    CLEANUP(free_memory) char *copy = must(strdup(directory));
    struct stat st;
    int error = line ? stat_directory(directory, &st) : 0;

    if (error == ENOENT)
        error = stat_directory(dirname(copy), &st);
    return error ? format_message("%s:%d: %s \"%s\": %s; create it, or choose another", path, line,
                                  key, directory, strerror(error))
                 : NULL;
}

char *config_check_directories(const struct config *config, const char *path)
{
    const struct config_section *daemon = &config->daemon;
    struct stat seen[MAX_CLUSTERS];
    char *problem;

    if ((problem = check_own_directory(path, KEY_LINE(daemon, runtime_dir), "runtime_dir",
                                       daemon->settings.runtime_dir)) ||
        (problem = check_own_directory(path, KEY_LINE(daemon, state_dir), "state_dir",
                                       daemon->settings.state_dir)))
        return problem;

    for (size_t i = 0; i < config->cluster_count; i++) {
        const char *directory = config->clusters[i].settings.data_directory;
        int line = KEY_LINE(&config->clusters[i], data_directory);
        int error = stat_directory(directory, &seen[i]);
        if (error)
            return format_message("%s:%d: data_directory \"%s\": %s; %s", path, line, directory,
                                  strerror(error),
                                  error == EACCES ? "run ckptd as its service, or as root"
                                                  : "use the path that SHOW data_directory gives");

        for (size_t j = 0; j < i; j++)
            if (seen[j].st_dev == seen[i].st_dev && seen[j].st_ino == seen[i].st_ino)
                return format_message("%s:%d: \"%s\" is also the data_directory of [cluster %s]; "
                                      "keep one",
                                      path, line, directory, config->clusters[j].name);
    }
    return NULL;
}

static void dump_settings(const struct settings *settings, enum section section, FILE *out)
{
    for (const struct setting *each = settings_table; each < settings_table + SETTING_COUNT; each++)
        if (each->sections & section) {
            fprintf(out, "%s = ", each->key);
            each->print(out, (const char *)settings + each->offset);
            fputc('\n', out);
        }
}

void config_dump(const struct config *config, FILE *out)
{
    fputs("[daemon]\n", out);
    dump_settings(&config->daemon.settings, IN_DAEMON, out);
    for (size_t i = 0; i < config->cluster_count; i++) {
        fprintf(out, "\n[cluster %s]\n", config->clusters[i].name);
        dump_settings(&config->clusters[i].settings, IN_CLUSTER, out);
    }
}

void config_free(struct config *config)
{
    settings_free(&config->daemon.settings);
    for (size_t i = 0; i < config->cluster_count; i++)
        settings_free(&config->clusters[i].settings);
    free(config->clusters);
    *config = (struct config){0};
}
