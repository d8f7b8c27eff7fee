#pragma once

/* Call in a new auxiliary process. If it turns out to be the checkpointer, it gets the hooks. */
void hooks_arm(void);
