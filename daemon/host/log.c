#include "log.h"

#include <stdarg.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <systemd/sd-journal.h>

#include "base/cleanup.h"
#include "base/text.h"

/* The variable is inherited, so it counts only if it names our own stderr. */
static bool stderr_is_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    char ours[48];
    struct stat st;

    if (!stream || fstat(STDERR_FILENO, &st) < 0)
        return false;
    snprintf(ours, sizeof(ours), "%lu:%lu", (unsigned long)st.st_dev, (unsigned long)st.st_ino);
    return strcmp(stream, ours) == 0;
}

void log_at(int priority, const char *format, ...)
{
    va_list list;
    va_start(list, format);
    char *message = text_format(format, list), *text = text_as_printable(message);
    va_end(list);

    if (!stderr_is_journal() || sd_journal_print(priority, "%s", text) < 0)
        fprintf(stderr, "ckptd: %s%s\n",
                priority == LOG_CRIT      ? "critical: "
                : priority == LOG_WARNING ? "warning: "
                                          : "",
                text);
    free(text);
    free(message);
}

void log_if_changed(char **known, const char *problem, const char *cluster)
{
    if (problem && (!*known || strcmp(*known, problem) != 0)) {
        if (cluster)
            log_at(LOG_WARNING, "cluster \"%s\": %s", cluster, problem);
        else
            log_at(LOG_WARNING, "%s", problem);
    }
    free(*known);
    *known = problem ? must(strdup(problem)) : NULL;
}
