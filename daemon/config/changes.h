/* Logs what a reload changes, each setting with its old value and its new. */
#pragma once

#include "config.h"

void changes_log(const struct config *old, const struct config *fresh);
