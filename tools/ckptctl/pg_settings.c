#include "pg_settings.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "pg_owner.h"
#include "protocol/json.h"
#include "protocol/values.h"
#include "protocol/waits.h"

#define NAMES                                                                                      \
    "max_wal_size,min_wal_size,checkpoint_timeout,checkpoint_completion_target,"                   \
    "checkpoint_flush_after,backend_flush_after,bgwriter_flush_after,bgwriter_lru_maxpages,"       \
    "bgwriter_delay,fsync,full_page_writes,wal_compression,data_sync_retry,"                       \
    "shared_preload_libraries,max_worker_processes,ckptd.enabled,ckptd.sample_waits"

static const char query[] =
    "SELECT json_build_object('running', (SELECT json_object_agg(name, s) FROM ("
    "  SELECT name, setting, source, sourcefile, sourceline, context, 'lz4' = ANY (enumvals) AS lz4"
    "  FROM pg_settings WHERE name = ANY ('{" NAMES "}')) s),"
    " 'statistics', json_build_object('page_images', w.wal_fpi, 'wal_bytes', w.wal_bytes::float8,"
    "  'samplers', (SELECT count(*) FROM pg_stat_activity WHERE backend_type = '" SAMPLER_NAME "'),"
    "  'cleaning_cut_short', b.maxwritten_clean,"
    "  'cleaning_seconds', extract(epoch FROM now() - b.stats_reset)))"
    " FROM pg_stat_wal w, pg_stat_bgwriter b";

/* A name that the server does not know fails too, so only the first is taken for its files' fault.
 */
static void read_files(int fd, struct pg_settings *settings)
{
    char names[] = NAMES, *rest = names;

    for (const char *name; (name = strsep(&rest, ","));) {
        bool has_failed;
        CLEANUP(free_memory) char *text = pg_owner_read_setting(fd, name, &has_failed);

        if ((has_failed || !*text) && !settings->filed) {
            if (strstr(text, "FATAL: "))
                settings->error = must(strdup(text));
            else
                settings->why_unread = "its server program does not run as its directory's owner";
            return;
        }
        settings->filed = settings->filed ?: json_object();
        if (!has_failed)
            json_object_set_new(settings->filed, name, field_text(text));
    }
}

struct pg_settings pg_settings_read(const json_t *cluster)
{
    struct pg_settings settings = {0};
    CLEANUP(close_fd) int fd = pg_owner_open(cluster, &settings.why_unread);

    if (fd < 0)
        return settings;
    read_files(fd, &settings);
    settings.is_under_patroni = faccessat(fd, "patroni.dynamic.json", F_OK, AT_EACCESS) == 0;

    json_auto_t *answer = pg_owner_query(fd, "postgres", query);
    settings.running = json_incref(json_object_get(answer, "running"));
    settings.statistics = json_incref(json_object_get(answer, "statistics"));
    return settings;
}

void pg_settings_free(struct pg_settings *settings)
{
    free(settings->error);
    json_decref(settings->filed);
    json_decref(settings->running);
    json_decref(settings->statistics);
}

const char *setting_text(const struct pg_settings *settings, const char *name)
{
    const json_t *row = json_object_get(settings->running, name);

    return row ? string_at(row, "setting") : string_at(settings->filed, name);
}

double setting_number(const struct pg_settings *settings, const char *name)
{
    return strtod(setting_text(settings, name), NULL);
}

bool setting_is(const struct pg_settings *settings, const char *name, const char *value)
{
    return strcmp(setting_text(settings, name), value) == 0;
}

const char *setting_file(const struct pg_settings *settings, const char *name)
{
    return json_string_value(
        json_object_get(json_object_get(settings->running, name), "sourcefile"));
}

char *setting_change(const struct pg_settings *settings, const char *name, const char *value)
{
    const json_t *row = json_object_get(settings->running, name);
    const char *file = setting_file(settings, name);
    bool needs_restart = is(row, "context", "postmaster");
    const char *then = needs_restart ? "restart" : "reload";

    /* A list needs them in postgresql.conf, and may in a shell. */
    const char *quote = strpbrk(value, ", $/\"") ? "'" : "";
    CLEANUP(free_memory) char *typed = format_message("%s%s%s", quote, value, quote);

    if (file && strcmp(basename(file), "postgresql.auto.conf") == 0)
        return format_message("Run ALTER SYSTEM SET %s = '%s', and %s: %s sets it now, and "
                              "overrides the other files.",
                              name, value, then, file);
    if (settings->is_under_patroni)
        return format_message(
            "Run patronictl edit-config -p %s=%s%s. Patroni would undo an edit of "
            "postgresql.conf.",
            name, typed, needs_restart ? ", and then patronictl restart, replicas first" : "");
    if (is(row, "source", "command line"))
        return format_message("Set %s = %s on the server's command line, which sets it now.", name,
                              typed);
    if (file)
        return format_message("Set %s = %s in %s, line %.0f, and %s.", name, typed, file,
                              number_at(row, "sourceline"), then);
    if (row)
        return format_message("Set %s = %s in postgresql.conf, and %s; no file sets it now.", name,
                              typed, then);
    return format_message("Set %s = %s.", name, typed);
}
