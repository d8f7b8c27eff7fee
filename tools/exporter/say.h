#pragma once

/* One line on stderr, safe for a terminal or a log. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
