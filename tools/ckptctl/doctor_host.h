/* The checks of the kernel, the daemon and the devices. */
#pragma once

#include <jansson.h>

/* `status` is NULL if the daemon does not answer. */
void doctor_host(json_t *findings, const json_t *status);

/* Takes over the message. */
void advise_sysctl(json_t *findings, const char *name, const char *value, char *message);

#define USUAL_EXPIRY_SECONDS 30

/* The age at which the flusher writes a dirty file. Negative if it cannot be read. */
double kernel_expiry_seconds(void);

/* Below these, the kernel writes or throttles before the sweep has had anything to sort. */
#define LOW_BACKGROUND_BYTES (128.0 * 1024 * 1024)
#define LOW_LIMIT_BYTES      (256.0 * 1024 * 1024)
