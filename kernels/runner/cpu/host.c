#include "kernels/runner/cpu/host.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "schema/util/text.h"

/* Gives the rest of the first line that starts with `key`, without separators around it. */
static bool read_entry(const char *path, const char *key, char *out, size_t size)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char line[PATH_MAX];
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, key, strlen(key)) == 0;
    fclose(file);
    if (!found)
        return false;
    const char *value = line + strlen(key);
    gt_copy(out, size, value + strspn(value, " \t:"));
    for (size_t end = strlen(out); end > 0 && strchr(" \t\n", out[end - 1]);)
        out[--end] = '\0';
    return *out != '\0';
}

static double read_number(const char *path, const char *key, double fallback)
{
    char text[32];
    int64_t number;
    if (!read_entry(path, key, text, sizeof text))
        return fallback;
    text[strcspn(text, " ")] = '\0';
    return gt_parse_int(text, &number) ? (double)number : fallback;
}

void gt_host_cpu_name(char *out, size_t size)
{
    if (read_entry("/proc/cpuinfo", "model name", out, size) && strcmp(out, "unknown") != 0)
        return;
    struct utsname system;
    snprintf(out, size, "%s CPU", uname(&system) == 0 ? system.machine : "unknown");
    /* Arm processors have numbers in place of a name. */
    char maker[16];
    char part[16];
    if (read_entry("/proc/cpuinfo", "CPU implementer", maker, sizeof maker) &&
        read_entry("/proc/cpuinfo", "CPU part", part, sizeof part))
        gt_append(out, size, " %s:%s", maker, part);
}

/* The tightest limit on this process's control group and those above it. */
static double control_group_limit(void)
{
    double limit = read_number("/sys/fs/cgroup/memory/memory.limit_in_bytes", "", INFINITY);
    char group[PATH_MAX] = "";
    read_entry("/proc/self/cgroup", "0::", group, sizeof group);
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        char path[PATH_MAX];
        *end = '\0';
        snprintf(path, sizeof path, "/sys/fs/cgroup%s/memory.max", group);
        limit = fmin(limit, read_number(path, "", INFINITY));
    }
    return limit;
}

double gt_host_free_memory(void)
{
    double installed = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    double available = 1024 * read_number("/proc/meminfo", "MemAvailable", installed / 1024);
    return fmin(available, control_group_limit());
}
