#include "daemon/runners/spawn.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/util.h"

enum { SETTING_COUNT = 3 };

static bool is_replaced(const char *entry, char *settings[SETTING_COUNT])
{
    for (int i = 0; i < SETTING_COUNT; i++)
        if (strncmp(entry, settings[i], strcspn(settings[i], "=") + 1) == 0)
            return true;
    return false;
}

/* Our environment with our settings. Borrows the strings. */
static char **environment_with(char *settings[SETTING_COUNT])
{
    size_t count = 0;
    while (environ[count])
        count++;
    char **entries = gt_alloc((count + SETTING_COUNT + 1) * sizeof *entries);
    size_t used = 0;
    for (size_t i = 0; i < count; i++)
        if (!is_replaced(environ[i], settings))
            entries[used++] = environ[i];
    for (int i = 0; i < SETTING_COUNT; i++)
        entries[used++] = settings[i];
    return entries;
}

/* Real pipes: libuv's own are sockets, and a script cannot open those as /dev/stderr. */
static int open_pipes(uv_pipe_t pipes[GT_PIPE_COUNT], uv_stdio_container_t stdio[GT_PIPE_COUNT])
{
    for (int i = 0; i < GT_PIPE_COUNT; i++) {
        uv_file ends[2];
        int status = uv_pipe(ends, 0, 0);
        if (status != 0)
            return status;
        int ours = i == STDIN_FILENO ? 1 : 0;
        uv_pipe_open(&pipes[i], ends[ours]);
        stdio[i] = (uv_stdio_container_t){.flags = UV_INHERIT_FD, .data.fd = ends[1 - ours]};
    }
    return 0;
}

/* If a candidate exhausts the node's memory, the kernel is to end its runner and not a server. */
static void make_expendable(pid_t pid)
{
    char *path = gt_format("/proc/%d/oom_score_adj", (int)pid);
    FILE *file = fopen(path, "we");
    free(path);
    if (!file)
        return;
    fputs("1000", file);
    fclose(file);
}

int gt_spawn(const gt_runner_setup *setup, const char *visible_devices, uv_process_t *process,
             uv_pipe_t pipes[GT_PIPE_COUNT], uv_exit_cb on_exit_of)
{
    gt_make_folder(setup->cache_dir, NULL);
    char *settings[SETTING_COUNT] = {
        gt_format("GPUTUNE_CACHE_DIR=%s", setup->cache_dir),
        gt_format("CUDA_VISIBLE_DEVICES=%s", visible_devices),
        gt_format("GPUTUNE_AHEAD=%d", setup->ahead_workers),
    };
    uv_stdio_container_t stdio[GT_PIPE_COUNT] = {0};
    uv_process_options_t options = {
        .exit_cb = on_exit_of,
        .file = setup->command[0],
        .args = setup->command,
        .env = environment_with(settings),
        .cwd = setup->folder,
        .flags = UV_PROCESS_DETACHED, /* a session and process group of its own */
        .stdio_count = GT_PIPE_COUNT,
        .stdio = stdio,
    };
    int status = open_pipes(pipes, stdio);
    if (status == 0)
        status = uv_spawn(setup->loop, process, &options);
    if (status == 0)
        make_expendable(process->pid);
    for (int i = 0; i < GT_PIPE_COUNT; i++)
        if (stdio[i].flags == UV_INHERIT_FD)
            close(stdio[i].data.fd);
    free(options.env);
    for (int i = 0; i < SETTING_COUNT; i++)
        free(settings[i]);
    return status;
}
