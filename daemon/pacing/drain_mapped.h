/* Jobs on the files that the probes have marked. Each returns false if there is nothing to do. */
#pragma once

#include "daemon/manager.h"

/* Starts writeback of the backlog's next slices. */
bool slices_start(struct device *device, const struct decision *decision);

/* Writes nothing, but forgets the marks of a few files that were deleted or truncated. */
bool slices_start_audit(struct device *device);
