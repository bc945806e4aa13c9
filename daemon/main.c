/* gputuned: puts the parts together, runs the loop, and takes them apart again. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/base/util.h"
#include "daemon/queue/pruner.h"
#include "daemon/queue/reload.h"
#include "daemon/server/dispatch.h"
#include "daemon/server/methods/methods.h"
#include "daemon/server/rpc.h"
#include "daemon/server/service.h"
#include "daemon/server/stop_signal.h"
#include "daemon/server/upkeep.h"

enum { EXIT_BAD_INPUT = 2 };

typedef struct {
    gt_node node;
    gt_queue queue;
    gt_pruner pruner;
    gt_server server;
    gt_rpc *rpc;
    gt_upkeep upkeep;
    gt_service service;
    uv_poll_t signals;
    uv_poll_t parent;
    bool stopping;
} program;

/* Ends everything that keeps the loop running. */
static void stop(program *self)
{
    if (self->stopping)
        return;
    self->stopping = true;
    gt_service_stopping(&self->service);
    gt_reload_stop();
    gt_upkeep_stop(&self->upkeep);
    if (self->rpc)
        gt_rpc_close(self->rpc);
    gt_server_stop(&self->server);
    gt_backups_stop(&self->server.backups);
    gt_pruner_stop(&self->pruner);
    if (self->queue.node)
        gt_queue_stop(&self->queue);
}

static void on_signal(uv_poll_t *handle, int status, int events)
{
    (void)status;
    (void)events;
    uv_poll_stop(handle);
    stop(handle->data);
}

static void on_parent(uv_poll_t *handle, int status, int events)
{
    (void)events;
    char ignored[256];
    if (status == 0 && read(STDIN_FILENO, ignored, sizeof ignored) > 0)
        return;
    uv_poll_stop(handle);
    stop(handle->data);
}

/* These handles do not keep the loop running themselves. */
static bool watch_for_stop(program *self, gt_error *error)
{
    int signalled;
    if (!gt_stop_signal_watch(&signalled, error))
        return false;
    uv_poll_init(&self->node.loop, &self->signals, signalled);
    self->signals.data = self;
    uv_poll_start(&self->signals, UV_READABLE, on_signal);
    uv_unref((uv_handle_t *)&self->signals);
    if (!self->node.settings.private)
        return true;
    if (uv_poll_init(&self->node.loop, &self->parent, STDIN_FILENO) != 0)
        return gt_fail(error, "--private needs a pipe on standard input");
    self->parent.data = self;
    uv_poll_start(&self->parent, UV_READABLE, on_parent);
    uv_unref((uv_handle_t *)&self->parent);
    return true;
}

/* Before the slow parts of starting: clients that come early wait until the loop runs. */
static bool listen_early(program *self, gt_error *error)
{
    gt_node *node = &self->node;
    self->server = (gt_server){.node = node, .queue = &self->queue, .started_at = gt_now()};
    self->rpc = gt_rpc_new(&node->loop, &node->settings, gt_server_dispatch, &self->server);
    return gt_rpc_listen(self->rpc, node->settings.socket, node->settings.activated_fd, error);
}

static void on_job_changed(void *observer, int64_t id)
{
    program *self = observer;
    gt_server_job_changed(&self->server, id);
    if (id && !gt_queue_find(&self->queue, id))
        gt_pruner_wake(&self->pruner);
}

static bool serve(program *self, gt_error *error)
{
    gt_node *node = &self->node;
    gt_upkeep_start(&self->upkeep, node, self->rpc);
    self->queue = (gt_queue){.node = node, .on_change = on_job_changed, .observer = self};
    if (!gt_queue_open(&self->queue, error))
        return false;
    gt_backups_clean(node);
    gt_pruner_start(&self->pruner, &self->queue);
    if (node->settings.private) {
        printf("%s\n", node->settings.socket);
        fflush(stdout);
    } else {
        gt_warn("listening on %s, with %d GPU%s", node->settings.socket, node->devices.gpu_count,
                node->devices.gpu_count == 1 ? "" : "s");
    }
    gt_service_ready(&self->service, &node->loop, node->store_thread);
    return true;
}

static int start(program *self, gt_error *error)
{
    gt_node *node = &self->node;
    gt_reload_start(&node->loop, &self->queue);
    if (!watch_for_stop(self, error) || !gt_catalog_load(&node->catalog, &node->settings, error))
        return EXIT_BAD_INPUT;
    bool bad_input;
    if (!gt_claim_take(&node->claim, &node->settings, &bad_input, error))
        return bad_input ? EXIT_BAD_INPUT : EXIT_FAILURE;
    if (!listen_early(self, error))
        return EXIT_FAILURE;
    node->devices.idle_memory_wait_s = node->settings.idle_memory_wait_s;
    if (!gt_devices_open(&node->devices, &node->loop, node->settings.gpus, error))
        return EXIT_BAD_INPUT;
    return gt_node_open_store(node, error) && serve(self, error) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

static void take_apart(program *self)
{
    gt_node *node = &self->node;
    gt_queue_free(&self->queue);
    gt_upkeep_finish(&self->upkeep);
    gt_node_close_store(node);
    gt_devices_close(&node->devices);
    gt_catalog_free(&node->catalog);
    gt_claim_release(&node->claim);
    gt_reaper_stop(&node->reaper);
    uv_walk(&node->loop, close_handle, NULL);
    uv_run(&node->loop, UV_RUN_DEFAULT);
    uv_loop_close(&node->loop);
    gt_rpc_free(self->rpc);
}

static int run(program *self, gt_error *error)
{
    if (!gt_service_take(&self->service, &self->node.settings, error))
        return EXIT_BAD_INPUT;
    if (!gt_reaper_start(&self->node.reaper, error))
        return EXIT_FAILURE;
    int status = uv_loop_init(&self->node.loop);
    if (status != 0) {
        gt_error_set(error, "cannot start the event loop: %s", uv_strerror(status));
        return EXIT_FAILURE;
    }
    status = start(self, error);
    if (status != EXIT_SUCCESS)
        stop(self);
    uv_run(&self->node.loop, UV_RUN_DEFAULT);
    take_apart(self);
    return status;
}

/* Or else the database could end up as descriptor 2, and get our warnings. */
static void fill_standard_descriptors(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}

int main(int argc, char **argv)
{
    fill_standard_descriptors();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a file size limit then reads like a full disk */
    program *self = gt_alloc(sizeof *self);
    gt_settings *settings = &self->node.settings;
    gt_error error;
    int status = EXIT_SUCCESS;
    if (!gt_settings_read(argc, argv, settings, &error))
        status = EXIT_BAD_INPUT;
    else if (settings->help)
        fputs(gt_usage, stdout);
    else if (settings->version)
        puts("gputuned " GPUTUNE_VERSION);
    else
        status = run(self, &error);
    if (status != EXIT_SUCCESS)
        gt_warn("%s", error.message);
    gt_settings_free(settings);
    free(self);
    return status;
}
