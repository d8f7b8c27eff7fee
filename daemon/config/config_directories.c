/* Whether the directories that a configuration names are there. */
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "config.h"

static struct config_origin origin_of(const struct config_section *section, size_t offset)
{
    for (size_t i = 0; i < SETTING_COUNT; i++)
        if (settings_table[i].offset == offset)
            return section->values[i].origin;
    return (struct config_origin){0};
}

#define ORIGIN(section, name) origin_of(section, offsetof(struct settings, name))

static int stat_directory(const char *path, struct stat *st)
{
    return stat(path, st) < 0 ? errno : S_ISDIR(st->st_mode) ? 0 : ENOTDIR;
}

/* The daemon creates its own directories, but not their parents. */
static char *check_own_directory(const char *path, struct config_origin at, const char *key,
                                 const char *directory)
{
    CLEANUP(free_memory) char *copy = must(strdup(directory));
    struct stat st;
    int error = at.line ? stat_directory(directory, &st) : 0;

    if (error == ENOENT)
        error = stat_directory(dirname(copy), &st);
    return error ? format_message("%s:%d: %s \"%s\": %s; create it, or choose another",
                                  at.drop_in ?: path, at.line, key, directory, strerror(error))
                 : NULL;
}

char *config_check_own_directories(const struct config *config, const char *path)
{
    const struct config_section *daemon = &config->daemon;

    return check_own_directory(path, ORIGIN(daemon, runtime_dir), "runtime_dir",
                               daemon->settings.runtime_dir)
               ?: check_own_directory(path, ORIGIN(daemon, state_dir), "state_dir",
                                      daemon->settings.state_dir);
}

char *config_check_directories(const struct config *config, const char *path)
{
    struct stat seen[MAX_CLUSTERS];
    char *problem = config_check_own_directories(config, path);

    if (problem)
        return problem;
    for (size_t i = 0; i < config->cluster_count; i++) {
        const char *directory = config->clusters[i].settings.data_directory;
        struct config_origin at = ORIGIN(&config->clusters[i], data_directory);
        int error = stat_directory(directory, &seen[i]);
        if (error)
            return format_message("%s:%d: data_directory \"%s\": %s; %s", at.drop_in ?: path,
                                  at.line, directory, strerror(error),
                                  error == EACCES ? "run ckptd as its service, or as root"
                                                  : "use the path that SHOW data_directory gives");

        for (size_t j = 0; j < i; j++)
            if (seen[j].st_dev == seen[i].st_dev && seen[j].st_ino == seen[i].st_ino)
                return format_message("%s:%d: \"%s\" is also the data_directory of [cluster %s]; "
                                      "keep one",
                                      at.drop_in ?: path, at.line, directory,
                                      config->clusters[j].name);
    }
    return NULL;
}
