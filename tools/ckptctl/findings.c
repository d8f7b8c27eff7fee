#include "findings.h"

#include "protocol/json.h"

void found(json_t *findings, const char *level, const char *subject, char *message, char *fix)
{
    json_array_append_new(findings,
                          OBJECT({"level", field_text(level)}, {"subject", field_text(subject)},
                                 {"message", field_text(message)}, {"fix", field_text(fix)}));
    free(message);
    free(fix);
}

void found_setting(json_t *findings, const char *value, const char *file)
{
    json_object_update_new(json_array_get(findings, json_array_size(findings) - 1),
                           OBJECT({"value", field_text(value)}, {"file", field_text(file)}));
}

void found_fine(json_t *findings, const char *subject, char *message)
{
    found(findings, "ok", subject, message, NULL);
}

void found_advice(json_t *findings, const char *subject, char *message, char *fix)
{
    found(findings, "advice", subject, message, fix);
}

void found_problem(json_t *findings, const char *subject, char *message, char *fix)
{
    found(findings, "problem", subject, message, fix);
}
