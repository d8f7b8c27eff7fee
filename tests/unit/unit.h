#pragma once

/* cmocka.h needs these first. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/cleanup.h"

#define TEST(name) static void name(void **state)

#define assert_between(value, low, high)                                                           \
    do {                                                                                           \
        double value_ = (double)(value);                                                           \
        if (!(value_ >= (double)(low) && value_ <= (double)(high)))                                \
            fail_msg("%s is %g, not from %g to %g", #value, value_, (double)(low),                 \
                     (double)(high));                                                              \
    } while (0)
