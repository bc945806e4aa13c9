#include "kernels/runner/cuda/self_test.h"

#include <stdio.h>
#include <stdlib.h>

#include "kernels/cuda/compiler.h"
#include "kernels/cuda/driver.h"
#include "schema/util/json.h"

static void put_version(cJSON *reply, const char *name, int major, int minor)
{
    char text[32];
    snprintf(text, sizeof text, "%d.%d", major, minor);
    cJSON_AddStringToObject(reply, name, text);
}

/* NVRTC loads libnvrtc-builtins only now, so starting proves little. */
static void test_compiler(cJSON *reply)
{
    int major, minor;
    gt_compiler_version(&major, &minor);
    put_version(reply, "nvrtc", major, minor);

    gt_compiler_options options = {0};
    gt_compiler_options_start(&options, "sm_80");
    gt_unit unit = {.main = {"self_test.cu", "__global__ void nothing() {}"}, .options = &options};
    gt_cubin cubin;
    char *log;
    nvrtcResult result = gt_compiler_run(&unit, NULL, &cubin, &log);
    free(cubin.bytes);
    free(log);
    gt_compiler_options_free(&options);
    cJSON_AddBoolToObject(reply, "ok", result == NVRTC_SUCCESS);
    if (result == NVRTC_SUCCESS)
        return;
    gt_error error;
    gt_error_set(&error, "NVRTC %d.%d cannot compile: %s", major, minor,
                 nvrtcGetErrorString(result));
    cJSON_AddStringToObject(reply, "why", gt_why_name(GT_WHY_COMPILE));
    cJSON_AddStringToObject(reply, "message", error.message);
}

static void test_driver(cJSON *reply)
{
    gt_error error;
    int version = 0;
    if (gt_driver_load(&error) ||
        gt_cuda_status(gt_cu.cuDriverGetVersion(&version), "cuDriverGetVersion", &error))
        cJSON_AddStringToObject(reply, "driver_error", error.message);
    else
        put_version(reply, "driver", version / 1000, version % 1000 / 10);
}

int gt_self_test(void)
{
    for (int byte = 0; byte != '\n' && byte != EOF;)
        byte = getchar();
    cJSON *reply = cJSON_CreateObject();
    test_compiler(reply);
    test_driver(reply);
    char *text = cJSON_PrintUnformatted(reply);
    bool sent = text && puts(text) >= 0 && fflush(stdout) == 0;
    cJSON_free(text);
    cJSON_Delete(reply);
    return sent ? EXIT_SUCCESS : EXIT_FAILURE;
}
