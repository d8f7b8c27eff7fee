/* Tells the daemon PostgreSQL's own figures for each finished checkpoint. Nothing here waits. */
#pragma once

void summary_watch_log(void);

/* Sends the latest, unless that has been done. */
void summary_tell(void);
