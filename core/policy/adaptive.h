/*
 * The adaptive policy, as a checkpointer sees it. All writeback is left to the sweep, which sorts
 * it. The writes end early enough for the forecast sync phase. Each fsync waits until its file's
 * backlog is small, or has stopped shrinking.
 */
#pragma once

#include "advice.h"

advisor advise_adaptive;
