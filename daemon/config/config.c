/*
 * inih is used as upstream builds it. It then holds 200 bytes of a line and 50 of a section's name,
 * knows no quotes, and reports no empty section. So it gets one line at a time, to recognize the
 * comments and the keys, and sections and values are taken from the whole line.
 */
#include "config.h"

#include <ctype.h>
#include <fcntl.h>
#include <ini.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/text.h"

/* This leaves room for the longest path, with its key, its quotes and a comment. */
#define MAX_LINE_BYTES 8190

#define BLANKS          " \t\v\f"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct parser {
    const char *path; /* of the main file */
    struct config_origin at;
    char line[MAX_LINE_BYTES + 1];
    struct config *config;
    struct config_section *section;
    char *error;
};

/* Takes over `cause`. Returns false, for the caller to pass on. */
static bool refuse(struct parser *parser, char *cause)
{
    if (!parser->error)
        parser->error =
            format_message("%s:%d: %s", parser->at.drop_in ?: parser->path, parser->at.line, cause);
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

/* A later file may say again what an earlier one said. Within one file, that is a mistake. */
static bool is_in_this_file(const struct parser *parser, struct config_origin origin)
{
    return origin.line && origin.drop_in == parser->at.drop_in;
}

static struct config_section *find_cluster(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->cluster_count; i++)
        if (strcmp(config->clusters[i].name, name) == 0)
            return &config->clusters[i];
    return NULL;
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

    struct config_section *cluster = find_cluster(config, name);
    if (!cluster) {
        if (config->cluster_count == MAX_CLUSTERS)
            return REFUSE(parser, "at most %d clusters can be watched", MAX_CLUSTERS);
        config->clusters = grow(config->clusters, config->cluster_count, sizeof(*cluster));
        cluster = &config->clusters[config->cluster_count++];
        *cluster = (struct config_section){0};
        snprintf(cluster->name, MAX_NAME_BYTES, "%s", name);
    }
    if (is_in_this_file(parser, cluster->header))
        return REFUSE(parser, "[cluster %s] is already on line %d; give this one another name",
                      name, cluster->header.line);
    cluster->header = parser->at;
    parser->section = cluster;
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
        REFUSE(parser, "unknown key \"%s\" in [%s%s]; see ckptd.ini(5)", key, kind, name);
    else if (distance > 0)
        REFUSE(parser, "unknown key \"%s\" in [%s%s]; did you mean \"%s\"?", key, kind, name,
               nearest->key);
    else if (!(nearest->sections & (in_daemon ? IN_DAEMON : IN_CLUSTER)))
        REFUSE(parser, "%s belongs in [%s]", nearest->key, in_daemon ? "cluster NAME" : "daemon");
    return parser->error ? NULL : nearest;
}

static int on_key(void *user, const char *no_section, const char *key, const char *cut_value)
{
    struct parser *parser = user;
    if (!parser->section)
        return REFUSE(parser, "\"%s\" comes before any section; put [daemon] above it", key);
    const struct setting *setting = find_setting(parser, key);
    if (!setting)
        return false;

    struct config_value *value = &parser->section->values[setting - settings_table];
    if (is_in_this_file(parser, value->origin))
        return REFUSE(parser, "%s is already set on line %d; keep one", setting->key,
                      value->origin.line);
    char *text = trim(strpbrk(parser->line, "=:") + 1);
    if (!unquote(parser, text))
        return false;
    free(value->text);
    *value = (struct config_value){must(strdup(text)), parser->at};

    /* Only a trial, since a later file may replace the value. */
    CLEANUP(settings_free) struct settings trial = {0};
    const char *expected = setting->parse(text, (char *)&trial + setting->offset);
    return !expected || REFUSE(parser, "%s must be %s, not \"%s\"", setting->key, expected, text);
}

static void parse_line(struct parser *parser)
{
    char *line = parser->line;
    char start[INI_MAX_LINE - 2] = ""; /* inih wants room for a CRLF */

    /* Files that were joined together have a mark on later lines too. */
    while (strncmp(line = trim(line), BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        line += strlen(BYTE_ORDER_MARK);
    memcpy(start, line, strnlen(line, sizeof(start) - 1));

    if (line[0] == '[')
        begin_section(parser, line);
    else if (ini_parse_string(start, on_key, parser) != 0)
        REFUSE(parser, "expected \"key = value\", a [section] or a # comment");
}

/* A line ends with LF, CRLF or CR. */
static bool read_line(struct parser *parser, FILE *file)
{
    size_t length = 0;
    int byte;

    while ((byte = getc(file)) != EOF && byte != '\n' && byte != '\r') {
        if (byte == '\0')
            return REFUSE(parser, "there is a zero byte; if the file is UTF-16, save it as UTF-8");
        if (length == MAX_LINE_BYTES)
            return REFUSE(parser, "the line is longer than %d bytes", MAX_LINE_BYTES);
        parser->line[length++] = (char)byte;
    }
    parser->line[length] = '\0';
    if (byte == '\r' && (byte = getc(file)) != '\n')
        ungetc(byte, file);
    return !ferror(file) || REFUSE(parser, "cannot read: %s", strerror(errno));
}

static void parse_file(struct parser *parser, FILE *file, const char *drop_in)
{
    parser->section = NULL;
    parser->at = (struct config_origin){.drop_in = drop_in, .line = 1};
    for (; !parser->error && !feof(file) && read_line(parser, file); parser->at.line++)
        parse_line(parser);
}

static void parse_drop_in(struct parser *parser, const char *path)
{
    /* Opening a FIFO must not hang the daemon. */
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    CLEANUP(close_file) FILE *file = fd < 0 ? NULL : must(fdopen(fd, "r"));
    struct stat st;

    if (!file || fstat(fd, &st) < 0)
        parser->error =
            format_message("%s: %s; make it readable, or remove it", path, strerror(errno));
    else if (!S_ISREG(st.st_mode))
        parser->error = format_message("%s: not a regular file; rename it, or remove it", path);
    else
        parse_file(parser, file, path);
}

/* Each setting takes the section's own value, or else that of [daemon], or else its default. */
static void settle(struct parser *parser, struct config_section *section, enum section kind)
{
    parser->at = section->header;
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        const struct setting *setting = &settings_table[i];
        if (!(setting->sections & kind))
            continue;

        const char *given = section->values[i].text ?: parser->config->daemon.values[i].text;
        if (given || setting->fallback)
            setting->parse(given ?: setting->fallback,
                           (char *)&section->settings + setting->offset);
        else
            REFUSE(parser, "[cluster %s] needs a %s", section->name, setting->key);
    }
}

static char *finish(struct parser *parser)
{
    struct config *config = parser->config;

    if (!parser->error)
        settle(parser, &config->daemon, IN_DAEMON);
    for (size_t i = 0; !parser->error && i < config->cluster_count; i++)
        settle(parser, &config->clusters[i], IN_CLUSTER);
    if (parser->error)
        config_free(config);
    return parser->error;
}

char *config_parse(FILE *file, const char *path, struct config *config)
{
    struct parser parser = {.path = path, .config = config};

    *config = (struct config){0};
    parse_file(&parser, file, NULL);
    return finish(&parser);
}

char *config_read(const char *path, struct config *config)
{
    struct parser parser = {.path = path, .config = config};

    *config = (struct config){0};
    CLEANUP(close_file) FILE *file = fopen(path, "re");
    if (!file)
        return format_message("%s: %s; name a readable file with --config", path, strerror(errno));
    parse_file(&parser, file, NULL);

    if (!parser.error)
        parser.error = drop_ins_find(path, &config->drop_ins);
    for (size_t i = 0; !parser.error && i < config->drop_ins.count; i++)
        parse_drop_in(&parser, config->drop_ins.paths[i]);
    return finish(&parser);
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

static void free_section(struct config_section *section)
{
    settings_free(&section->settings);
    for (size_t i = 0; i < SETTING_COUNT; i++)
        free(section->values[i].text);
}

void config_free(struct config *config)
{
    free_section(&config->daemon);
    for (size_t i = 0; i < config->cluster_count; i++)
        free_section(&config->clusters[i]);
    drop_ins_free(&config->drop_ins);
    free(config->clusters);
    *config = (struct config){0};
}
