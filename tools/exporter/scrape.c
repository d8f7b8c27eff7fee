#include "scrape.h"

#include <string.h>

#include "base/cleanup.h"
#include "say.h"
#include "tools/client/client.h"
#include "tools/metrics/samples.h"
#include "tools/metrics/text.h"

/* Takes over `problem`, which may be NULL. */
static void log_if_changed(struct scraper *scraper, char *problem)
{
    pthread_mutex_lock(&scraper->lock);
    if (strcmp(problem ?: "", scraper->problem ?: "") != 0)
        say("%s", problem ?: "ckptd answers again");
    free(scraper->problem);
    scraper->problem = problem;
    pthread_mutex_unlock(&scraper->lock);
}

char *scrape(struct scraper *scraper)
{
    char *problem = NULL, *text = NULL;
    size_t length;
    json_auto_t *status = client_call(scraper->socket_path, request_for("status"), &problem);
    json_auto_t *families = metrics_of(status);
    FILE *out = must(open_memstream(&text, &length));

    log_if_changed(scraper, problem);
    metrics_write(out, families);
    return must(fclose(out) == 0 ? text : NULL);
}
