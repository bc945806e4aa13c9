#include "daemon/doctor/examine.h"

#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "daemon/doctor/diagnosis.h"
#include "schema/util/text.h"

static bool wants_no_gpu(const gt_settings *settings)
{
    const char *list = settings->gpus ? settings->gpus : getenv("CUDA_VISIBLE_DEVICES");
    return list && (!*list || strcmp(list, "none") == 0 || strcmp(list, "-1") == 0);
}

static void examine_driver(const gt_node *node, cJSON *checks)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_NOLOAD);
    gt_diagnose_driver(checks, &(gt_driver_facts){.gpu_count = node->devices.gpu_count,
                                                  .no_gpu = node->devices.no_gpu.message,
                                                  .none_wanted = wants_no_gpu(&node->settings),
                                                  .library_found = library != NULL});
    if (library)
        dlclose(library);
}

/* A device that is absent shows when the driver starts, and some systems need none. */
static void try_path(gt_access_facts *facts, const char *path, bool is_device)
{
    if (facts->denied[0] || access(path, R_OK | W_OK) == 0 || (is_device && errno == ENOENT))
        return;
    facts->cause = errno;
    facts->is_device = is_device;
    gt_copy(facts->denied, sizeof facts->denied, path);
}

static void examine_access(const gt_node *node, cJSON *checks)
{
    char user[64];
    char strings[4096];
    struct passwd entry, *found = NULL;
    if (getpwuid_r(geteuid(), &entry, strings, sizeof strings, &found) == 0 && found)
        gt_copy(user, sizeof user, found->pw_name);
    else
        snprintf(user, sizeof user, "%u", (unsigned)geteuid());

    gt_access_facts facts = {.user = user};
    char socket[PATH_MAX];
    gt_copy(socket, sizeof socket, node->settings.socket);
    const char *folders[] = {node->settings.state_dir, node->cache_dir, node->log_dir,
                             dirname(socket)};
    for (size_t i = 0; i < GT_COUNT(folders); i++)
        try_path(&facts, folders[i], false);
    if (!wants_no_gpu(&node->settings)) {
        try_path(&facts, "/dev/nvidiactl", true);
        try_path(&facts, "/dev/nvidia-uvm", true);
    }
    gt_diagnose_access(checks, &facts);
}

static void examine_disk(const char *path, cJSON *checks)
{
    struct statfs info;
    if (statfs(path, &info) != 0)
        return; /* the check of permissions has said why */
    gt_disk_facts facts = {.path = path,
                           .free_bytes = (double)info.f_bavail * (double)info.f_bsize,
                           .networked = gt_on_network_filesystem(path)};
    gt_diagnose_disk(checks, &facts);
}

void gt_examine_node(const gt_node *node, cJSON *checks)
{
    examine_access(node, checks);
    examine_disk(node->settings.state_dir, checks);
    examine_driver(node, checks);
}
