/* Asks the daemon, once for each scrape. */
#pragma once

#include <pthread.h>

/* Well within Prometheus's 10 s, so that a hung daemon is not taken for a dead exporter. */
#define SCRAPE_SECONDS 3

struct scraper {
    const char *socket_path;
    pthread_mutex_t lock;
    char *problem; /* the last scrape's, so that each is logged once */
};

/* Returns the metrics as a new string. Any thread may call it. */
char *scrape(struct scraper *scraper);
