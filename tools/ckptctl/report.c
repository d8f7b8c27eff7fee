#include "commands.h"
const struct command report_command = {.name = "report"};
