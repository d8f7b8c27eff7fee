#include "stored.h"

#include "base/cleanup.h"
#include "capacity.h"
#include "protocol/json.h"

#define ALL_FILES(s)                                                                               \
    {                                                                                              \
        (s)->capacity, (s)->pauses, (s)->names, (s)->write_errors.file, (s)->write_errors.copy     \
    }

int stored_open(struct stored *stored, sd_event *event, const struct settings *settings)
{
    const char *directory = settings->state_dir;

    int r = capacity_open(event, directory, &stored->capacity);
    if (r < 0 || (r = state_file_open(event, directory, "pauses", "pauses", &stored->pauses)) < 0 ||
        (r = state_file_open(event, directory, "names", "names", &stored->names)) < 0 ||
        (r = write_errors_open(&stored->write_errors, event, settings)) < 0)
        return r;
    return history_open(event, directory, &stored->history);
}

void stored_save_if_due(struct stored *stored, uint64_t now_usec)
{
    struct state_file *const files[] = ALL_FILES(stored);

    for (size_t i = 0; i < LENGTH(files); i++)
        state_file_save_if_due(files[i], now_usec);
}

json_t *stored_problems(const struct stored *stored)
{
    const struct state_file *const files[] = ALL_FILES(stored);
    json_t *problems = json_array();

    for (size_t i = 0; i < LENGTH(files); i++)
        if (state_file_problem(files[i]))
            json_array_append_new(problems, field_text(state_file_problem(files[i])));
    if (history_problem(stored->history))
        json_array_append_new(problems, field_text(history_problem(stored->history)));
    return problems;
}

bool stored_close(struct stored *stored, uint64_t limit_usec)
{
    bool is_closed = state_file_close(stored->pauses, limit_usec);

    is_closed &= state_file_close(stored->capacity, limit_usec);
    is_closed &= state_file_close(stored->names, limit_usec);
    return history_close(stored->history, limit_usec) && is_closed;
}
