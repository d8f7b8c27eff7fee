#include "findings.h"

#include "protocol/json.h"

static void add(json_t *findings, const char *level, const char *subject, char *message, char *fix)
{
    json_array_append_new(findings,
                          OBJECT({"level", field_text(level)}, {"subject", field_text(subject)},
                                 {"message", field_text(message)}, {"fix", field_text(fix)}));
    free(message);
    free(fix);
}

void found_fine(json_t *findings, const char *subject, char *message)
{
    add(findings, "ok", subject, message, NULL);
}

void found_advice(json_t *findings, const char *subject, char *message, char *fix)
{
    add(findings, "advice", subject, message, fix);
}

void found_problem(json_t *findings, const char *subject, char *message, char *fix)
{
    add(findings, "problem", subject, message, fix);
}
