/* For the commands whose memory grows with the history. */
#pragma once

/* Ends the program with a message if `allocated` is NULL. */
void *memory_or_exit(void *allocated);

/* Sets the status of that exit, and has Jansson take it instead of silently dropping values. */
void memory_guard(int exit_status);
