#include "daemon/doctor/diagnosis.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/runners/protocol.h"
#include "schema/checks.h"

#define GIB 1073741824.0
#define ENVIRONMENT "the daemon's environment (for the service, /etc/default/gputune)"

static const double LEAST_FREE_BYTES = GIB / 64;
static const double AMPLE_FREE_BYTES = GIB;

void gt_diagnose_driver(cJSON *checks, const gt_driver_facts *driver)
{
    if (driver->gpu_count > 0)
        gt_check_add(checks, "driver", GT_CHECK_OK, NULL, "the daemon has %d GPU%s",
                     driver->gpu_count, driver->gpu_count == 1 ? "" : "s");
    else if (driver->none_wanted)
        gt_check_add(checks, "driver", GT_CHECK_SKIPPED, NULL, "the daemon was told to use no GPU");
    else
        gt_check_add(
            checks, "driver", GT_CHECK_FAILED,
            driver->library_found
                ? "get nvidia-smi to list the GPUs as the daemon's user (after an upgrade of the "
                  "driver, reboot), check CUDA_VISIBLE_DEVICES, and restart gputuned"
                : "install the NVIDIA driver, or start the container with its GPUs, and restart "
                  "gputuned. On a node without GPUs, give it --gpus none",
            "%s", driver->no_gpu);
}

void gt_diagnose_access(cJSON *checks, const gt_access_facts *access)
{
    if (!access->denied[0])
        gt_check_add(checks, "permissions", GT_CHECK_OK, NULL,
                     "the daemon's user, %s, may use its folders and devices", access->user);
    else
        gt_check_add(checks, "permissions", GT_CHECK_FAILED,
                     access->is_device
                         ? "add that user to the file's group, take PrivateDevices= and "
                           "DevicePolicy= out of the service, and restart gputuned"
                         : "give the folder to that user with chown -R, on a writable "
                           "filesystem, and restart gputuned",
                     "the daemon's user, %s, cannot write to %s: %s", access->user, access->denied,
                     strerror(access->cause));
}

void gt_diagnose_disk(cJSON *checks, const gt_disk_facts *disk)
{
    if (disk->networked) {
        gt_check_add(checks, "disk", GT_CHECK_WARNING,
                     "move it to a local disk, and name that with --state-dir",
                     "%s is on a network filesystem, where SQLite's locks are not reliable",
                     disk->path);
        return;
    }
    gt_check_status status = disk->free_bytes < LEAST_FREE_BYTES   ? GT_CHECK_FAILED
                             : disk->free_bytes < AMPLE_FREE_BYTES ? GT_CHECK_WARNING
                                                                   : GT_CHECK_OK;
    gt_check_add(checks, "disk", status,
                 "free a GiB there; the files in its cache and logs folders may be deleted",
                 "%s has %.2f GiB free", disk->path, disk->free_bytes / GIB);
}

/* Cubins load on any driver for their compiler's major version, or a later one. */
static void diagnose_cuda(cJSON *checks, const cJSON *reply)
{
    const char *error = gt_json_text(reply, "driver_error", NULL);
    const char *driver = gt_json_text(reply, "driver", "");
    const char *nvrtc = gt_json_text(reply, "nvrtc", "");
    if (error)
        gt_check_add(checks, "cuda", GT_CHECK_FAILED,
                     "install the driver's libcuda, and run 'nvidia-modprobe -u -c 0' as root. "
                     "Nodes with NVSwitch also need nvidia-fabricmanager running",
                     "%s", error);
    else if (strtol(driver, NULL, 10) < strtol(nvrtc, NULL, 10))
        gt_check_add(checks, "cuda", GT_CHECK_FAILED,
                     "upgrade the driver, or build gputune with an older CUDA toolkit",
                     "the driver is for CUDA %s, and cannot load what NVRTC %s compiles", driver,
                     nvrtc);
    else
        gt_check_add(checks, "cuda", GT_CHECK_OK, NULL, "the driver starts, and is for CUDA %s",
                     driver);
}

void gt_diagnose_toolkit(cJSON *checks, const gt_answer *answer, bool has_gpu)
{
    gt_check_status if_bad = has_gpu ? GT_CHECK_FAILED : GT_CHECK_WARNING;
    if (!answer) {
        gt_check_add(checks, "nvrtc", if_bad, "build gputune where the CUDA toolkit is installed",
                     "this installation has no gputune-cuda-runner");
    } else if (answer->why) {
        gt_check_add(checks, "nvrtc", if_bad,
                     "install libnvrtc and libnvrtc-builtins of the CUDA version that gputune was "
                     "built with, and name their folder in /etc/ld.so.conf.d, or in "
                     "LD_LIBRARY_PATH in " ENVIRONMENT
                     "; for the wheel, run: pip install 'gputune[cuda]'",
                     "%s", answer->message);
    } else {
        gt_check_add(checks, "nvrtc", GT_CHECK_OK, NULL, "NVRTC %s compiles a kernel",
                     gt_json_text(answer->reply, "nvrtc", ""));
        if (has_gpu)
            diagnose_cuda(checks, answer->reply);
    }
}

static void add_runner(cJSON *checks, const gt_op_facts *op, gt_check_status status,
                       const char *fix, const char *message)
{
    cJSON *check = gt_check_add(checks, "runner", status, fix, "%s", message);
    cJSON_AddStringToObject(check, "op", op->name);
}

void gt_diagnose_untried(cJSON *checks, const gt_op_facts *op, gt_untried reason, const char *cause)
{
    switch (reason) {
    case GT_UNTRIED_NO_PROGRAM:
        add_runner(checks, op, op->optional ? GT_CHECK_SKIPPED : GT_CHECK_FAILED,
                   "to tune this op, install its runner where the daemon's user may run it", cause);
        break;
    case GT_UNTRIED_NO_GPU:
        add_runner(checks, op, GT_CHECK_SKIPPED, NULL, "the daemon lacks the GPUs for it");
        break;
    case GT_UNTRIED_BUSY:
        add_runner(checks, op, GT_CHECK_SKIPPED,
                   "try later, or add --share if other programs are using the GPUs",
                   "no GPU is free");
        break;
    case GT_UNTRIED_PAUSED:
        add_runner(checks, op, GT_CHECK_SKIPPED, "run 'tunectl resume'", "the daemon is paused");
        break;
    }
}

void gt_diagnose_hello(cJSON *checks, const gt_op_facts *op, const gt_answer *answer)
{
    gt_hello hello;
    gt_error text;
    gt_error_set(&text, "%s", answer->message);
    if (answer->why == GT_WHY_TIMEOUT) {
        add_runner(checks, op, GT_CHECK_WARNING, "try again: a first start can be slow",
                   "it did not answer in time");
    } else if (answer->why || !gt_read_hello(answer->reply, &hello, &text)) {
        add_runner(checks, op, op->optional ? GT_CHECK_WARNING : GT_CHECK_FAILED,
                   "to tune this op, provide what its runner lacks. It runs as the daemon's user, "
                   "in " ENVIRONMENT,
                   text.message);
    } else {
        gt_error_set(&text, "runs on %s, with %s", hello.target, hello.toolchain);
        add_runner(checks, op, GT_CHECK_OK, NULL, text.message);
    }
}
