#include "client/tunectl/compare/engine_process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/tunectl/io/programs.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { MAX_PLUGIN_LINES = 8, MAX_LINE_BYTES = 1000 };
static const char PLUGIN_MARK[] = "gputune: ";

bool gt_engine_spawn(gt_engine_process *engine, const char **argv, const char *log, gt_error *error)
{
    *engine = (gt_engine_process){.log = gt_format("%s", log), .received = gt_format("%s", "")};
    /* Its orphaned workers become our children, so that we can wait for them. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    int file = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    int ends[2];
    if (file < 0)
        return gt_fail(error, "cannot write %s: %s", log, strerror(errno));
    int failure = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? 0 : errno;
    if (!failure) {
        engine->channel = ends[0];
        failure = gt_spawn_program(argv, (int[]){ends[1], ends[1], file}, &engine->pid);
        close(ends[1]);
    }
    close(file);
    return !failure || gt_fail(error, "cannot run %s: %s", argv[0], strerror(failure));
}

void gt_engine_send(gt_engine_process *engine, cJSON *request)
{
    char *text = gt_must(cJSON_PrintUnformatted(request));
    char *line = gt_format("%s\n", text);
    send(engine->channel, line, strlen(line), MSG_NOSIGNAL); /* the next poll shows a failure */
    free(line);
    cJSON_free(text);
    cJSON_Delete(request);
}

/* Its workers may hold the channel open. It stays a zombie, so that its number is not reused. */
static bool has_exited(const gt_engine_process *engine)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)engine->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid;
}

/* Lines that are no JSON come from Python's start-up, such as a sitecustomize module. */
static cJSON *take_answer(gt_engine_process *engine)
{
    cJSON *answer = NULL;
    for (char *end; !answer && (end = strchr(engine->received, '\n'));) {
        if (engine->received[0] == '{')
            answer = gt_json_parse(engine->received, (size_t)(end - engine->received), NULL);
        memmove(engine->received, end + 1, strlen(end));
    }
    return answer;
}

gt_engine_state gt_engine_poll(gt_engine_process *engine, int timeout_ms, cJSON **answer)
{
    struct pollfd channel = {.fd = engine->channel, .events = POLLIN};
    while (!(*answer = take_answer(engine))) {
        bool exited = has_exited(engine);
        if (poll(&channel, 1, exited ? 0 : timeout_ms) <= 0)
            return exited ? GT_ENGINE_ENDED : GT_ENGINE_WORKING;
        char bytes[16384];
        ssize_t count = read(engine->channel, bytes, sizeof bytes);
        if (count <= 0)
            return GT_ENGINE_ENDED;
        gt_extend(&engine->received, "", "%.*s", (int)count, bytes);
    }
    return GT_ENGINE_ANSWERED;
}

bool gt_engine_kill(gt_engine_process *engine)
{
    if (engine->pid <= 0)
        return true;
    kill(-engine->pid, SIGKILL);
    pid_t reaped = 1;
    while (reaped > 0)
        reaped = waitpid(-engine->pid, NULL, WNOHANG);
    if (reaped < 0)
        engine->pid = 0;
    return reaped < 0;
}

void gt_engine_free(gt_engine_process *engine)
{
    gt_engine_kill(engine);
    if (engine->channel > 0)
        close(engine->channel);
    free(engine->log);
    free(engine->received);
    *engine = (gt_engine_process){0};
}

typedef void line_visitor(char *line, void *context);

static void visit_log(const gt_engine_process *engine, line_visitor *visit, void *context)
{
    FILE *log = fopen(engine->log, "re");
    if (!log)
        return;
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, log) > 0;) {
        line[strnlen(line, MAX_LINE_BYTES)] = '\0';
        line[strcspn(line, "\n")] = '\0';
        gt_utf8_repair(line);
        visit(line, context);
    }
    free(line);
    fclose(log);
}

static void keep_plugin_line(char *line, void *context)
{
    cJSON *lines = context;
    char *words = strstr(line, PLUGIN_MARK);
    /* Not the end of a path or a name. */
    if (!words || (words > line && words[-1] != ' ') ||
        cJSON_GetArraySize(lines) == MAX_PLUGIN_LINES)
        return;
    words += strlen(PLUGIN_MARK);
    words[strcspn(words, "\033\r")] = '\0';
    for (const cJSON *known = lines->child; known; known = known->next)
        if (strcmp(known->valuestring, words) == 0)
            return;
    cJSON_AddItemToArray(lines, gt_must(cJSON_CreateString(words)));
}

cJSON *gt_engine_plugin_lines(const gt_engine_process *engine)
{
    cJSON *lines = gt_must(cJSON_CreateArray());
    visit_log(engine, keep_plugin_line, lines);
    return lines;
}

static void keep_last_line(char *line, void *context)
{
    if (line[strspn(line, " \r")])
        gt_copy(context, MAX_LINE_BYTES + 1, line);
}

char *gt_engine_last_words(const gt_engine_process *engine)
{
    char *last = gt_alloc(MAX_LINE_BYTES + 1);
    visit_log(engine, keep_last_line, last);
    return last;
}
