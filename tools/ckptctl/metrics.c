#include "commands.h"
const struct command metrics_command = {.name = "metrics"};
