#include <getopt.h>
#include <locale.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "commands.h"
#include "output.h"

#define EXIT_USAGE 2

static const struct command *const commands[] = {
    &status_command, &watch_command,  &files_command,   &history_command, &stalls_command,
    &doctor_command, &report_command, &pause_command,   &resume_command,  &reload_command,
    &clear_command,  &check_command,  &metrics_command, &trace_command,   &replay_command,
};

static bool takes(const struct command *command, enum option_id id)
{
    return id >= OPTION_JSON || (command && (command->options & TAKES(id)));
}

static void print_help(const struct command *command)
{
    if (command) {
        printf("Usage: ckptctl %s [OPTION...]%s%s\n", command->name, command->operand ? " " : "",
               command->operand ?: "");
        paragraph("%s", command->details);
    } else {
        puts("Usage: ckptctl COMMAND [OPTION...]\nShows what ckptd sees, and what it is doing "
             "about it.\n");
        for (size_t i = 0; i < LENGTH(commands); i++)
            printf("  %-10s%s\n", commands[i]->name, commands[i]->summary);
    }
    putchar('\n');
    for (enum option_id id = 0; id < OPTIONS; id++)
        if (takes(command, id))
            option_describe(id);
    printf("\nExample: %s\n", command ? command->example : "ckptctl stalls --help");
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; name && i < LENGTH(commands); i++)
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    return NULL;
}

/* `words` begin with the command's name. Returns NULL, or a new string. */
static char *find_misuse(const struct command *command, char **words, const struct options *options)
{
    if (!command)
        return words[0] ? format_message("unknown command \"%s\"", words[0])
                        : format_message("a command is missing");
    for (enum option_id id = 0; id < OPTIONS; id++)
        if ((options->given & TAKES(id)) && !takes(command, id))
            return format_message("%s does not take --%s", command->name, option_name(id));
    if (command->operand && !words[1])
        return format_message("%s needs a %s", command->name, command->operand);

    const char *extra = words[command->operand ? 2 : 1];
    return extra ? format_message(
                       "unexpected \"%s\"%s", extra,
                       takes(command, OPTION_CLUSTER) ? " (a cluster is named with --cluster)" : "")
                 : NULL;
}

/* Left to itself, Jansson silently drops the values that it has no memory for. */
static void *allocate(size_t bytes)
{
    return must(malloc(bytes));
}

int main(int argc, char **argv)
{
    struct options options;
    int status = EXIT_SUCCESS;

    setlocale(LC_CTYPE, "");
    CLEANUP(free_memory) char *mistake = options_parse(argc, argv, &options);
    const struct command *command = find_command(argv[optind]);

    if (options.help) {
        print_help(command);
    } else if (options.version) {
        puts("ckptctl " CKPTD_VERSION);
    } else if (mistake || (mistake = find_misuse(command, &argv[optind], &options))) {
        complain("%s; try ckptctl %s%s--help", mistake, command ? command->name : "",
                 command ? " " : "");
        return command && command->trouble_status ? command->trouble_status : EXIT_USAGE;
    } else {
        out_of_memory_status = command->trouble_status ?: EXIT_FAILURE;
        if (takes(command, OPTION_SINCE))
            out_of_memory_hint = "; ask for less, with --since or --cluster";
        json_set_alloc_funcs(allocate, free);
        options.operand = argv[optind + 1];
        status = command->run(&options);
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        return complain("cannot write the output: %s", strerror(errno));
    return status;
}
