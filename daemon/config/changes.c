#include "changes.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "daemon/host/log.h"

static char *value_of(const struct setting *setting, const struct config_section *section)
{
    char *text;
    size_t length;
    FILE *out = must(open_memstream(&text, &length));

    setting->print(out, (const char *)&section->settings + setting->offset);
    fclose(out);
    return must(text);
}

static void compare(const struct config_section *old, const struct config_section *fresh,
                    enum section kind)
{
    CLEANUP(free_memory)
    char *owner = kind == IN_CLUSTER ? format_message(" of cluster \"%s\"", fresh->name) : NULL;

    for (const struct setting *each = settings_table; each < settings_table + SETTING_COUNT;
         each++) {
        if (!(each->sections & kind))
            continue;
        CLEANUP(free_memory) char *before = value_of(each, old);
        CLEANUP(free_memory) char *after = value_of(each, fresh);
        if (strcmp(before, after) != 0)
            log_at(LOG_NOTICE, "%s%s has changed from %s to %s", each->key, owner ?: "", before,
                   after);
    }
}

void changes_log(const struct config *old, const struct config *fresh)
{
    compare(&old->daemon, &fresh->daemon, IN_DAEMON);
    for (size_t i = 0; i < fresh->cluster_count; i++)
        for (size_t j = 0; j < old->cluster_count; j++)
            if (strcmp(old->clusters[j].name, fresh->clusters[i].name) == 0)
                compare(&old->clusters[j], &fresh->clusters[i], IN_CLUSTER);
}
