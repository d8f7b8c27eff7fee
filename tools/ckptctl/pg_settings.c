#include "pg_settings.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "protocol/json.h"

#define MAX_ARGUMENTS 256
#define MAX_BYTES     16384
#define TIMEOUT_MSEC  10000

static bool become_owner(const struct stat *directory)
{
    const struct passwd *user = getpwuid(directory->st_uid);
    gid_t group = user ? user->pw_gid : directory->st_gid;

    if (geteuid() == directory->st_uid)
        return true;
    return (user || group != 0) &&
           (user ? initgroups(user->pw_name, group) : setgroups(0, NULL)) == 0 &&
           setgid(group) == 0 && setuid(directory->st_uid) == 0;
}

/* postmaster.opts has the program, and then each argument after a space, in quotes. */
static size_t split_options(char *text, char **arguments)
{
    size_t count = 1, length = strlen(text);
    char *next = strstr(text, " \"");

    while (length > 0 && strchr("\r\n", text[length - 1]))
        text[--length] = '\0';
    arguments[0] = text;
    if (!next)
        return count;
    text[length - 1] = *next = '\0';

    const char *before = "";
    for (char *word = next + 2; word && count < MAX_ARGUMENTS; word = next ? next + 3 : NULL) {
        if ((next = strstr(word, "\" \"")))
            *next = '\0';
        /* A relative directory was relative to who knows where. PGDATA stands in for it. */
        if (strcmp(before, "-D") == 0 && word[0] != '/')
            count--;
        else
            arguments[count++] = word;
        before = word;
    }
    return count;
}

__attribute__((noreturn)) static void run_server_program(int directory_fd, const char *name,
                                                         int output_fd)
{
    char text[MAX_BYTES] = "", *arguments[MAX_ARGUMENTS + 3] = {NULL};
    int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    struct stat directory, file;

    /* It gets neither the terminal nor any other descriptor of ours. */
    if (fstat(directory_fd, &directory) < 0 || fchdir(directory_fd) < 0 || setsid() < 0 ||
        dup2(output_fd, STDOUT_FILENO) < 0 || dup2(null_fd, STDIN_FILENO) < 0 ||
        dup2(null_fd, STDERR_FILENO) < 0)
        _exit(EXIT_FAILURE);
    closefrom(STDERR_FILENO + 1);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || !become_owner(&directory))
        _exit(EXIT_FAILURE);

    /* Nobody but that user may have chosen the program. */
    int fd = open("postmaster.opts", O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &file) < 0 || !S_ISREG(file.st_mode) ||
        file.st_uid != directory.st_uid || (file.st_mode & (S_IWGRP | S_IWOTH)) ||
        file.st_uid == 0 || read(fd, text, sizeof(text) - 1) <= 0)
        _exit(EXIT_FAILURE);
    size_t count = split_options(text, arguments);
    arguments[count] = "-C";
    arguments[count + 1] = (char *)name;
    execve(arguments[0], arguments, (char *[]){"PGDATA=.", NULL});
    _exit(EXIT_FAILURE);
}

static json_t *read_setting(int directory_fd, const char *name)
{
    char text[MAX_BYTES] = "";
    size_t length = 0;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return NULL;
    pid_t child = fork();
    if (child == 0)
        run_server_program(directory_fd, name, ends[1]);
    close(ends[1]);

    for (ssize_t got = 1; child > 0 && got > 0 && !strchr(text, '\n');
         length += got > 0 ? (size_t)got : 0)
        got = poll(&(struct pollfd){.fd = ends[0], .events = POLLIN}, 1, TIMEOUT_MSEC) > 0
                  ? read(ends[0], text + length, sizeof(text) - 1 - length)
                  : 0;
    close(ends[0]);
    if (child > 0) {
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
    }

    char *end = strchr(text, '\n');
    if (!end)
        return NULL;
    *end = '\0';
    return field_text(text);
}

static const char *find_obstacle(int directory_fd, pid_t checkpointer)
{
    struct stat ours = {0}, theirs;
    int error = directory_fd < 0 || fstat(directory_fd, &ours) < 0 ? errno : 0;
    CLEANUP(free_memory) char *link = format_message("/proc/%d/cwd", checkpointer);

    if (error == EACCES || (!error && geteuid() != 0 && geteuid() != ours.st_uid))
        return "that takes root, or the cluster's user";
    if (error || (checkpointer && stat(link, &theirs) == 0 &&
                  (theirs.st_dev != ours.st_dev || theirs.st_ino != ours.st_ino)))
        return "its directory is not at that path from here, as in a container";
    return ours.st_uid == 0 ? "its directory is root's, so no server has run there" : NULL;
}

json_t *pg_settings_read(const char *data_directory, pid_t checkpointer, const char *const *names,
                         const char **why)
{
    /* Once, since its owner could change where the path leads. */
    CLEANUP(close_fd) int fd = open(data_directory, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if ((*why = find_obstacle(fd, checkpointer)))
        return NULL;

    json_auto_t *settings = json_object();
    for (; *names; names++) {
        json_object_set_new(settings, *names, read_setting(fd, *names));
        if (json_object_size(settings) == 0) {
            *why = "it has never run as its directory's owner, or its configuration has an error";
            return NULL;
        }
    }
    return json_incref(settings);
}
