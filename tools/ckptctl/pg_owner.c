#include "pg_owner.h"

#include <fcntl.h>
#include <grp.h>
#include <libgen.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "protocol/values.h"

#define MAX_ARGUMENTS    256
#define MAX_BYTES        16384
#define MAX_OUTPUT_BYTES 1048576
#define TIMEOUT_MSEC     10000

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

/* Nobody but that user may have chosen what is in it. */
static void read_own_file(const char *name, char text[MAX_BYTES])
{
    int fd = open(name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat file;

    if (fd < 0 || fstat(fd, &file) < 0 || !S_ISREG(file.st_mode) || file.st_uid != geteuid() ||
        (file.st_mode & (S_IWGRP | S_IWOTH)) || file.st_uid == 0 ||
        read(fd, text, MAX_BYTES - 1) <= 0)
        _exit(EXIT_FAILURE);
}

/* Each of these two runs in the child, and returns only if it fails. */
typedef void starter(char **server, size_t count, const char *first, const char *second);

static void start_server_program(char **server, size_t count, const char *name, const char *unused)
{
    server[count] = "-C";
    server[count + 1] = (char *)name;
    dup2(STDOUT_FILENO, STDERR_FILENO);
    execve(server[0], server, (char *[]){"PGDATA=.", NULL});
}

/* The fourth line of postmaster.pid is the port, and the fifth the socket's directory. */
static void start_psql(char **server, size_t count, const char *database, const char *sql)
{
    char text[MAX_BYTES] = "", *rest = text, *lines[5];

    read_own_file("postmaster.pid", text);
    for (size_t i = 0; i < LENGTH(lines); i++)
        lines[i] = strsep(&rest, "\n");
    if (!lines[4] || !strchr("/@", lines[4][0] ?: ' '))
        return;

    char options[] = "PGOPTIONS=-c search_path=pg_catalog -c statement_timeout=3s -c "
                     "default_transaction_read_only=on";
    char *psql = format_message("%s/psql", dirname(server[0]));
    execve(psql, (char *[]){psql, "-XwAtq", "-c", (char *)sql, NULL},
           (char *[]){format_message("PGHOST=%s", lines[4]), format_message("PGPORT=%s", lines[3]),
                      format_message("PGDATABASE=%s", database), "PGCONNECT_TIMEOUT=3",
                      "PGAPPNAME=ckptctl", "PGCLIENTENCODING=UTF8", options, NULL});
}

__attribute__((noreturn)) static void be_child(int directory_fd, int output_fd, starter *start,
                                               const char *first, const char *second)
{
    char text[MAX_BYTES] = "", *server[MAX_ARGUMENTS + 3] = {NULL};
    int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    struct stat directory;

    /* It gets neither the terminal nor any other descriptor of ours. */
    if (fstat(directory_fd, &directory) < 0 || fchdir(directory_fd) < 0 || setsid() < 0 ||
        dup2(output_fd, STDOUT_FILENO) < 0 || dup2(null_fd, STDIN_FILENO) < 0 ||
        dup2(null_fd, STDERR_FILENO) < 0 ||
        syscall(__NR_close_range, STDERR_FILENO + 1, ~0U, 0) < 0)
        _exit(EXIT_FAILURE);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || !become_owner(&directory))
        _exit(EXIT_FAILURE);
    read_own_file("postmaster.opts", text);
    start(server, split_options(text, server), first, second);
    _exit(EXIT_FAILURE);
}

/* Returns what it has printed. One that is silent for too long, or prints too much, has failed. */
static char *run(int directory_fd, starter *start, const char *first, const char *second,
                 bool *has_failed)
{
    char *text = must(calloc(MAX_OUTPUT_BYTES + 1, 1));
    size_t length = 0;
    int ends[2], status = -1;

    *has_failed = true;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return text;
    pid_t child = fork();
    if (child == 0)
        be_child(directory_fd, ends[1], start, first, second);
    close(ends[1]);

    for (ssize_t got = 1; child > 0 && got > 0; length += got > 0 ? (size_t)got : 0)
        got = poll(&(struct pollfd){.fd = ends[0], .events = POLLIN}, 1, TIMEOUT_MSEC) > 0
                  ? read(ends[0], text + length, MAX_OUTPUT_BYTES - length)
                  : 0;
    close(ends[0]);

    /* The pipe closes as it exits, and a signal then no longer changes its status. */
    if (child > 0) {
        kill(child, SIGKILL);
        waitpid(child, &status, 0);
    }
    *has_failed = status != 0;
    if (length > 0 && text[length - 1] == '\n')
        text[length - 1] = '\0';
    return text;
}

/* Any warnings come before the value. */
char *pg_owner_read_setting(int directory_fd, const char *name, bool *has_failed)
{
    CLEANUP(free_memory)
    char *text = run(directory_fd, start_server_program, name, NULL, has_failed);
    const char *last = strrchr(text, '\n');

    return must(strdup(last && !*has_failed ? last + 1 : text));
}

json_t *pg_owner_query(int directory_fd, const char *database, const char *sql)
{
    bool has_failed;
    CLEANUP(free_memory) char *text = run(directory_fd, start_psql, database, sql, &has_failed);

    return has_failed ? NULL : json_loads(text, 0, NULL);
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

/* It is opened once, since its owner could change where the path leads. */
int pg_owner_open(const json_t *cluster, const char **why)
{
    CLEANUP(close_fd)
    int fd = open(string_at(cluster, "data_directory"), O_PATH | O_DIRECTORY | O_CLOEXEC);

    *why = find_obstacle(fd, (pid_t)number_at(cluster, "checkpointer_pid"));
    return *why ? -1 : take_fd(&fd);
}
