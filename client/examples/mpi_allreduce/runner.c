/* A runner of several ranks. Rank 0 alone reads requests and writes replies, since the launcher
 * gives it standard input; it passes each step on to the others.
 *
 *     mpicc runner.c -o runner $(pkg-config --cflags --libs libcjson)
 *
 * MPI's default on an error is to end every rank. The daemon then fails the trial and starts the
 * launcher again, so nothing here has to recover. */
#include <cJSON.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STOP, PREPARE, CHECK, MEASURE };
enum { MAX_IN_FLIGHT = 16, PATTERN = 101 };

typedef struct {
    int verb;
    int values;
    int chunk;
    int in_flight;
} step;

typedef struct {
    int rank;
    int ranks;
    int values;
    int *input;
    int *output;
} allreduce;

static void reduce(const allreduce *p, const step *s)
{
    for (int at = 0; at < p->values;) {
        MPI_Request requests[MAX_IN_FLIGHT];
        int started = 0;
        for (; started < s->in_flight && at < p->values; started++) {
            int count = p->values - at < s->chunk ? p->values - at : s->chunk;
            MPI_Iallreduce(p->input + at, p->output + at, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                           &requests[started]);
            at += count;
        }
        /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it ignores the count */
        MPI_Waitall(started, requests, MPI_STATUSES_IGNORE);
    }
}

static bool prepare(allreduce *p, int values)
{
    free(p->input);
    p->input = malloc(2 * (size_t)values * sizeof(int));
    p->values = p->input ? values : 0;
    p->output = p->input ? p->input + values : NULL;
    for (int i = 0; i < p->values; i++)
        p->input[i] = i % PATTERN + p->rank;
    return p->input != NULL;
}

static int count_wrong(const allreduce *p, const step *s)
{
    for (int i = 0; i < p->values; i++)
        p->output[i] = -1;
    reduce(p, s);
    int wrong = 0;
    for (int i = 0; i < p->values; i++)
        wrong += p->output[i] != p->ranks * (i % PATTERN) + p->ranks * (p->ranks - 1) / 2;
    return wrong;
}

static double time_us(const allreduce *p, const step *s)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    reduce(p, s);
    return 1e6 * (MPI_Wtime() - start);
}

/* All ranks take rank 0's step. Returns the worst of their results: faults, or the slowest time. */
static double together(allreduce *p, step *s)
{
    MPI_Bcast(s, sizeof *s, MPI_BYTE, 0, MPI_COMM_WORLD);
    double result = 0;
    if (s->verb == PREPARE)
        result = !prepare(p, s->values);
    else if (s->verb == CHECK)
        result = count_wrong(p, s);
    else if (s->verb == MEASURE)
        result = time_us(p, s);
    MPI_Allreduce(MPI_IN_PLACE, &result, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return result;
}

/* 0 if it is absent. */
static int number(const cJSON *object, const char *name)
{
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(object, name);
    return item ? item->valueint : 0;
}

static step step_for(int verb, const cJSON *config)
{
    return (step){verb, 0, number(config, "chunk"), number(config, "in_flight")};
}

static void describe(const allreduce *p, cJSON *reply)
{
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    /* Results hold for one set of ranks, so that is what the target has to name. */
    snprintf(text, sizeof text, "%d MPI ranks", p->ranks);
    cJSON_AddStringToObject(reply, "target", text);
    cJSON_AddStringToObject(reply, "kernel", "1"); /* change it with reduce() */
    MPI_Get_library_version(text, &length);
    text[strcspn(text, ",\n")] = '\0';
    cJSON_AddStringToObject(reply, "toolchain", text);
}

/* Returns the reason for a failure, or NULL. */
static const char *answer(allreduce *p, const char *verb, const cJSON *request, cJSON *reply)
{
    if (strcmp(verb, "hello") == 0) {
        describe(p, reply);
    } else if (strcmp(verb, "prepare") == 0) {
        step s = {.verb = PREPARE,
                  .values = number(cJSON_GetObjectItem(request, "shape"), "values")};
        cJSON_AddRawToObject(reply, "default", "{\"chunk\": 4096, \"in_flight\": 1}");
        return s.values < 1 ? "invalid" : together(p, &s) > 0 ? "memory" : NULL;
    } else if (strcmp(verb, "check") == 0) {
        step s = step_for(CHECK, cJSON_GetObjectItem(request, "config"));
        if (s.chunk < 1 || s.in_flight < 1 || s.in_flight > MAX_IN_FLIGHT)
            return "invalid";
        return together(p, &s) > 0 ? "wrong" : NULL;
    } else if (strcmp(verb, "measure") == 0) {
        cJSON *times = cJSON_AddArrayToObject(reply, "time_us");
        const cJSON *configs = cJSON_GetObjectItem(request, "configs");
        for (const cJSON *config = configs ? configs->child : NULL; config; config = config->next) {
            step s = step_for(MEASURE, config);
            cJSON_AddItemToArray(times, cJSON_CreateNumber(together(p, &s)));
        }
    } else if (strcmp(verb, "compile") != 0) {
        return "error";
    }
    return NULL;
}

static void serve(allreduce *p)
{
    char *line = NULL;
    size_t size = 0;
    while (getline(&line, &size, stdin) > 0) {
        cJSON *request = cJSON_Parse(line);
        cJSON *reply = cJSON_CreateObject();
        const char *verb = cJSON_GetStringValue(cJSON_GetObjectItem(request, "do"));
        const char *why = answer(p, verb ? verb : "", request, reply);
        cJSON_AddBoolToObject(reply, "ok", !why);
        if (why)
            cJSON_AddStringToObject(reply, "why", why);
        char *text = cJSON_PrintUnformatted(reply);
        puts(text ? text : "");
        fflush(stdout);
        cJSON_free(text);
        cJSON_Delete(reply);
        cJSON_Delete(request);
    }
    free(line);
    together(p, &(step){.verb = STOP});
}

int main(int argc, char **argv)
{
    allreduce p = {0};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &p.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &p.ranks);
    if (p.rank == 0)
        serve(&p);
    for (step s = {.verb = PREPARE}; p.rank > 0 && s.verb != STOP;)
        together(&p, &s);
    free(p.input);
    MPI_Finalize();
    return 0;
}
