/* Serves /metrics, with a thread for each connection. */
#pragma once

#include <microhttpd.h>

#include "scrape.h"

/* A quarter of what ckptd.sock takes, so that scrapes cannot crowd out ckptctl. */
#define HTTP_CONNECTIONS 16

#define HTTP_IDLE_SECONDS 5

/* Takes over the listening socket. Returns NULL on failure. MHD_stop_daemon ends it. */
struct MHD_Daemon *http_start(int listener, struct scraper *scraper);
