/* The commands that change something: pause, resume, reload and clear. */
#include "base/cleanup.h"
#include "commands.h"
#include "output.h"
#include "protocol/json.h"
#include "protocol/values.h"
#include "tools/client/client.h"

/* The daemon answers before it saves, since its disk may be the trouble. */
#define SAVE_POLLS     150
#define SAVE_POLL_USEC 20000

static void print_pauses(const json_t *pauses)
{
    json_t *each;
    size_t i;

    json_array_foreach (pauses, i, each)
        paragraph("%s%s paused until %s.",
                  has(each, "cluster") ? string_at(each, "cluster") : "All clusters",
                  has(each, "cluster") ? " is" : " are",
                  has(each, "until_usec") ? as_time(number_at(each, "until_usec")).text
                                          : "\"ckptctl resume\"");
    if (json_array_size(pauses) == 0)
        paragraph("Nothing is paused now.");
}

static int change_pauses(const struct options *options, json_t *request)
{
    json_auto_t *reply = ask(options, request);

    for (int i = 0; reply && !is_true(reply, "saved") && i < SAVE_POLLS; i++) {
        usleep(SAVE_POLL_USEC);
        json_decref(reply);
        reply = ask(options, request_for("pauses"));
    }
    if (!reply)
        return EXIT_FAILURE;
    if (options->json)
        print_json(reply);
    else
        print_pauses(json_object_get(reply, "pauses"));
    return is_true(reply, "saved") ? EXIT_SUCCESS
                                   : complain("that is in force, but is not saved yet, so a "
                                              "restart would undo it; see ckptctl status");
}

static int run_pause(const struct options *options)
{
    json_t *request = request_about(options, "pause");

    if (options->for_usec)
        json_object_set_new(request, "duration_usec", field_count(options->for_usec));
    return change_pauses(options, request);
}

static int run_resume(const struct options *options)
{
    return change_pauses(options, request_about(options, "resume"));
}

static int run_reload(const struct options *options)
{
    json_auto_t *reply = ask(options, request_for("reload"));

    if (!reply)
        return EXIT_FAILURE;
    if (options->json)
        print_json(reply);
    else
        paragraph("Reloaded %s.", string_at(reply, "reloaded"));
    return EXIT_SUCCESS;
}

static int run_clear(const struct options *options)
{
    json_auto_t *reply = ask(options, request_for("clear"));
    json_t *cleared = json_object_get(reply, "cleared"), *each;
    size_t i;

    if (!reply)
        return EXIT_FAILURE;
    if (options->json)
        print_json(reply);
    else if (json_array_size(cleared) == 0)
        paragraph("There was no alert about lost data.");
    else
        json_array_foreach (cleared, i, each)
            paragraph("Cleared: %s.", json_string_value(each) ?: "");
    return EXIT_SUCCESS;
}

const struct command pause_command = {
    .name = "pause",
    .summary = "stop acting at once, and go on measuring",
    .details =
        "Stops draining and pacing at once, for every cluster or for one, until it is resumed or "
        "for up to 366 days. Measuring goes on. A pause survives a restart. It needs root.",
    .example = "sudo ckptctl pause --cluster main --for 2h",
    .options = TAKES(OPTION_CLUSTER) | TAKES(OPTION_FOR),
    .run = run_pause,
};

const struct command resume_command = {
    .name = "resume",
    .summary = "end a pause",
    .details = "Ends every pause, or that of one cluster. It needs root.",
    .example = "sudo ckptctl resume --cluster main",
    .options = TAKES(OPTION_CLUSTER),
    .run = run_resume,
};

const struct command reload_command = {
    .name = "reload",
    .summary = "read ckptd.ini again",
    .details =
        "Has the daemon read its configuration again. If that has a mistake, it says where, and "
        "the old settings stay in force. It needs root.",
    .example = "sudo ckptctl reload",
    .run = run_reload,
};

const struct command clear_command = {
    .name = "clear",
    .summary = "end the alerts about lost data",
    .details = "Ends every alert about a failed write, and lets ckptd drain those filesystems "
               "again. Nothing else ends one, so do this once the filesystem is mended and the "
               "data has been checked. It needs root.",
    .example = "sudo ckptctl clear",
    .run = run_clear,
};
