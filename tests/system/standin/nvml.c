/* Stands in for libnvidia-ml.so.1. Each call reads the file that STANDIN_GPUS names, which has a
 * line for each GPU: UUID, name, total bytes, free bytes, and the processes that compute on it.
 * A process is PID[:BYTES[:OWNER]]. With PID 0 it holds its memory and is not listed. With an
 * OWNER it is there only while the process with that PID exists. In place of a process may stand
 * "computing", "mps-server", or "mps=" before one that is its client. In place of a GPU may stand
 * "lost", or "hidden" for one that a cgroup hides. */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, GPU_IS_LOST = 15 };
enum { MAX_GPUS = 16, MAX_WORDS = 16, MPS_SERVER_PID = 6000000, MPS_SERVER_BYTES = 28 << 20 };
enum { UUID, NAME, TOTAL, FREE, FIRST_PID };

typedef struct {
    char line[512];
    char *words[MAX_WORDS];
    unsigned count;
} row;

typedef struct {
    unsigned pid;
    unsigned long long used_memory;
    unsigned instances[2];
} process;

#pragma GCC visibility push(default)
int nvmlInit_v2(void);
int nvmlShutdown(void);
int nvmlDeviceGetCount_v2(unsigned *count);
int nvmlDeviceGetHandleByIndex_v2(unsigned index, const char **device);
int nvmlDeviceGetUUID(const char *device, char *text, unsigned size);
int nvmlDeviceGetName(const char *device, char *text, unsigned size);
int nvmlDeviceGetMemoryInfo(const char *device, unsigned long long memory[3]);
int nvmlDeviceGetComputeRunningProcesses_v3(const char *device, unsigned *count, process *list);
int nvmlDeviceGetMemoryInfo_v2(const char *device, unsigned long long memory[5]);
int nvmlDeviceGetMPSComputeRunningProcesses_v3(const char *device, unsigned *count, process *list);
int nvmlSystemGetProcessName(unsigned pid, char *text, unsigned size);
int nvmlDeviceGetUtilizationRates(const char *device, unsigned percent[2]);
#pragma GCC visibility pop

static const char HANDLES[MAX_GPUS];

static int read_row(const char *device, row *gpu)
{
    const char *path = getenv("STANDIN_GPUS");
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        return NOT_FOUND;
    const char *found = gpu->line;
    for (const char *each = HANDLES; found && each <= device; each++)
        found = fgets(gpu->line, sizeof gpu->line, file);
    fclose(file);
    if (!found)
        return NOT_FOUND;
    if (strcmp(gpu->line, "hidden\n") == 0)
        return NO_PERMISSION;
    gpu->count = 0;
    char *rest = NULL;
    for (char *word = strtok_r(gpu->line, ",\n", &rest); word && gpu->count < MAX_WORDS;
         word = strtok_r(NULL, ",\n", &rest))
        gpu->words[gpu->count++] = word;
    return gpu->count >= FIRST_PID ? SUCCESS : GPU_IS_LOST;
}

static int read_text(const char *device, int column, char *text, unsigned size)
{
    row gpu;
    int code = read_row(device, &gpu);
    if (code != SUCCESS)
        return code;
    snprintf(text, size, "%s", gpu.words[column]);
    return SUCCESS;
}

int nvmlInit_v2(void)
{
    return SUCCESS;
}

int nvmlShutdown(void)
{
    return SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    row gpu;
    for (*count = 0; *count < MAX_GPUS && read_row(&HANDLES[*count], &gpu) != NOT_FOUND;)
        ++*count;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const char **device)
{
    row gpu;
    *device = &HANDLES[index];
    return read_row(*device, &gpu);
}

int nvmlDeviceGetUUID(const char *device, char *text, unsigned size)
{
    return read_text(device, UUID, text, size);
}

int nvmlDeviceGetName(const char *device, char *text, unsigned size)
{
    return read_text(device, NAME, text, size);
}

int nvmlDeviceGetMemoryInfo(const char *device, unsigned long long memory[3])
{
    row gpu;
    int code = read_row(device, &gpu);
    if (code != SUCCESS)
        return code;
    memory[0] = strtoull(gpu.words[TOTAL], NULL, 10);
    memory[1] = strtoull(gpu.words[FREE], NULL, 10);
    memory[2] = memory[0] - memory[1];
    return memory[0] > 0 ? SUCCESS : NOT_SUPPORTED;
}

static unsigned long long next_number(char **text)
{
    unsigned long long number = strtoull(*text, text, 10);
    *text += **text == ':';
    return number;
}

static bool is_mps_client(const char *word)
{
    return strncmp(word, "mps=", strlen("mps=")) == 0;
}

/* All zero if its owner has ended. */
static process read_process(char *word)
{
    if (strcmp(word, "mps-server") == 0)
        return (process){.pid = MPS_SERVER_PID, .used_memory = MPS_SERVER_BYTES};
    word += is_mps_client(word) ? strlen("mps=") : 0;
    process found = {.pid = (unsigned)next_number(&word)};
    found.used_memory = next_number(&word);
    pid_t owner = (pid_t)next_number(&word);
    return !owner || kill(owner, 0) == 0 ? found : (process){0};
}

static int list_processes(const char *device, bool mps_clients, unsigned *count, process *list)
{
    row gpu;
    int code = read_row(device, &gpu);
    if (code != SUCCESS)
        return code;
    *count = 0;
    for (unsigned i = FIRST_PID; i < gpu.count; i++) {
        list[*count] = read_process(gpu.words[i]);
        *count += list[*count].pid != 0 && is_mps_client(gpu.words[i]) == mps_clients;
    }
    return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(const char *device, unsigned *count, process *list)
{
    return list_processes(device, false, count, list);
}

int nvmlDeviceGetMPSComputeRunningProcesses_v3(const char *device, unsigned *count, process *list)
{
    return list_processes(device, true, count, list);
}

int nvmlSystemGetProcessName(unsigned pid, char *text, unsigned size)
{
    snprintf(text, size, "%s", pid == MPS_SERVER_PID ? "nvidia-cuda-mps-server" : "python3");
    return SUCCESS;
}

int nvmlDeviceGetUtilizationRates(const char *device, unsigned percent[2])
{
    row gpu = {0};
    int code = read_row(device, &gpu);
    percent[0] = percent[1] = 0;
    for (unsigned i = FIRST_PID; i < gpu.count; i++)
        percent[0] += strcmp(gpu.words[i], "computing") == 0;
    return code;
}

/* After the version: total, reserved, free and used. Only the processes' bytes count here. */
int nvmlDeviceGetMemoryInfo_v2(const char *device, unsigned long long memory[5])
{
    row gpu;
    int code = read_row(device, &gpu);
    if (code != SUCCESS)
        return code;
    memory[1] = strtoull(gpu.words[TOTAL], NULL, 10);
    memory[2] = memory[1] / 100;
    memory[4] = 0;
    for (unsigned i = FIRST_PID; i < gpu.count; i++)
        memory[4] += read_process(gpu.words[i]).used_memory;
    memory[3] = memory[1] - memory[2] - memory[4];
    return SUCCESS;
}
