/* Calls, tuning and waiting against a server that answers with whatever the test wants. */
#include <errno.h>
#include <gputune.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "schema/util/text.h"
#include "tests/unit/store/fixture.h"

enum { PATIENT_MS = 60000 };

static gputune *gt;
static int listener;
static char request[256];

static void start_server(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    gt_copy(address.sun_path, sizeof address.sun_path, fixture.socket);
    listener = socket(AF_UNIX, SOCK_STREAM, 0);
    ck_assert_int_eq(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    ck_assert_int_eq(listen(listener, 1), 0);
    setenv("GPUTUNE_SOCKET", fixture.socket, 1);
    ck_assert_int_eq(gputune_open(NULL, 0, &gt), GPUTUNE_OK);
}

static void stop_server(void)
{
    gputune_close(gt);
    close(listener);
}

static void *answer_once(void *answer)
{
    int peer = accept(listener, NULL, NULL);
    memset(request, 0, sizeof request);
    if (recv(peer, request, sizeof request - 1, 0) > 0)
        send(peer, answer, strlen(answer), MSG_NOSIGNAL);
    close(peer);
    return NULL;
}

static pthread_t serve(const char *answer)
{
    pthread_t server;
    ck_assert_int_eq(pthread_create(&server, NULL, answer_once, (void *)answer), 0);
    return server;
}

static int call(const char *params, const char *answer, char **reply)
{
    pthread_t server = serve(answer);
    int code = gputune_call(gt, "get", params, PATIENT_MS, reply);
    pthread_join(server, NULL);
    return code;
}

static const struct {
    const char *answer;
    int code;
    const char *reply;
} answers[] = {
    {"{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"a\":\"}\\\"\",\"error\":[1]}}\n", GPUTUNE_OK,
     "{\"a\":\"}\\\"\",\"error\":[1]}"},
    {" { \"x\": {\"result\": 1}, \"result\" : null, \"id\": 1 }\r\n", GPUTUNE_OK, "null"},
    {"{\"id\":null,\"error\":{\"code\":3}}\n", GPUTUNE_REFUSED, "{\"code\":3}"},
    {"{\"id\":1}\n", GPUTUNE_PROTOCOL, NULL},
    {"{\"result\":[1,\"\\\n", GPUTUNE_PROTOCOL, NULL},
    {"HTTP/1.1 400 Bad Request\r\n", GPUTUNE_PROTOCOL, NULL},
    {"{\"result\":", GPUTUNE_NO_DAEMON, NULL},
};

START_TEST(answers_are_unwrapped)
{
    char *reply;
    ck_assert_int_eq(call("{\n\"a\":1}", answers[_i].answer, &reply), answers[_i].code);
    ck_assert_pstr_eq(reply, answers[_i].reply);
    ck_assert_str_eq(request,
                     "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"get\",\"params\":{\t\"a\":1}}\n");
    gputune_free(reply);
}
END_TEST

START_TEST(long_answer_arrives_whole)
{
    enum { DIGITS = 3 << 20 };
    char *answer, *reply;
    ck_assert_int_gt(asprintf(&answer, "{\"result\":\"%0*d\"}\n", DIGITS, 7), 0);
    ck_assert_int_eq(call(NULL, answer, &reply), GPUTUNE_OK);
    ck_assert_uint_eq(strlen(reply), DIGITS + 2);
    gputune_free(reply);
    free(answer);
}
END_TEST

START_TEST(early_hang_up_raises_no_signal_and_keeps_the_reason)
{
    char *params;
    ck_assert_int_gt(asprintf(&params, "{\"a\":\"%0*d\"}", 1000000, 7), 0);
    ck_assert_int_eq(call(params, "{\"error\":{}}\n", NULL), GPUTUNE_REFUSED);
    free(params);
}
END_TEST

START_TEST(bad_requests_are_not_sent)
{
    char *large;
    ck_assert_int_gt(asprintf(&large, "{\"a\":\"%0*d\"}", 1 << 20, 7), 0);
    const char *params[] = {"", "{", "{}}", "{},\"method\":\"pause\"", large};
    for (size_t i = 0; i < GT_COUNT(params); i++)
        ck_assert_int_eq(gputune_call(gt, "get", params[i], 0, NULL), GPUTUNE_INVALID);
    ck_assert_int_eq(gputune_call(gt, "g\"et", NULL, 0, NULL), GPUTUNE_INVALID);
    free(large);
}
END_TEST

START_TEST(silent_server_times_out_and_absent_one_is_told_apart)
{
    /* The later calls find the backlog full. */
    for (int i = 0; i < 4; i++)
        ck_assert_int_eq(gputune_call(gt, "status", NULL, 10, NULL), GPUTUNE_TIMEOUT);
    unlink(fixture.socket);
    ck_assert_int_eq(gputune_call(gt, "status", NULL, PATIENT_MS, NULL), GPUTUNE_NO_DAEMON);
}
END_TEST

START_TEST(path_may_be_longer_than_an_address)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%0150d", fixture.folder, 0);
    ck_assert_int_eq(rename(fixture.socket, path), 0);
    gputune_close(gt);
    ck_assert_int_eq(gputune_open(path, 0, &gt), GPUTUNE_OK);
    ck_assert_int_eq(call(NULL, "{\"result\":1}\n", NULL), GPUTUNE_OK);
}
END_TEST

START_TEST(tune_sends_exact_values)
{
    gputune_table *table;
    gputune_job job;
    ck_assert_int_eq(gputune_bind(gt, "op", "N=1 d=x", "a\"\t", &table), GPUTUNE_OK);
    pthread_t server = serve("{\"result\":{\"jobs\":1,\"job\":7}}\n");
    ck_assert_int_eq(gputune_tune(table, (int64_t[]){1, INT64_MAX}, 2, &job), GPUTUNE_OK);
    pthread_join(server, NULL);
    ck_assert_int_eq(job.id, 7);
    ck_assert_str_eq(strstr(request, "\"params\""),
                     "\"params\":{\"op\":\"op\",\"target\":\"a\\u0022\\u0009\",\"shape\":{\"d\":"
                     "\"x\",\"n\":\"1\"},\"values\":[\"1\",\"9223372036854775807\"]}}\n");
    ck_assert_int_eq(gputune_tune(table, NULL, 1, &job), GPUTUNE_INVALID);
    ck_assert_int_eq(gputune_wait(gt, &job, 0), GPUTUNE_INVALID);
}
END_TEST

static const struct {
    const char *answer;
    int code;
    const char *message;
} endings[] = {
    {"{\"result\":{\"state\":\"done\"}}\n", GPUTUNE_OK, ""},
    {"{\"result\":{\"error\":\"a\\n\\\"b\\\\\\u001b.\",\"state\":\"failed\"}}\n", GPUTUNE_FAILED,
     "job 7 has failed: a \"b\\ ."},
    {"{\"result\":{\"state\":\"failed\",\"error\":\"\\u1\"}}\n", GPUTUNE_FAILED,
     "job 7 has failed:  1"},
    {"{\"error\":{\"message\":\"no job\"}}\n", GPUTUNE_REFUSED, "no job"},
    {"{\"result\":[]}\n", GPUTUNE_PROTOCOL, "what answered on this socket is not gputuned"},
};

START_TEST(wait_reads_how_the_job_ended)
{
    gputune_job job = {.id = 7, .message = "earlier"};
    pthread_t server = serve(endings[_i].answer);
    ck_assert_int_eq(gputune_wait(gt, &job, -1), endings[_i].code);
    pthread_join(server, NULL);
    ck_assert_str_eq(job.message, endings[_i].message);
}
END_TEST

START_TEST(a_miss_asks_once_without_an_answer_and_keeps_errno)
{
    gputune *asking;
    gputune_table *table;
    gputune_config config;
    ck_assert_int_eq(gputune_open(NULL, GPUTUNE_TUNE_MISSES, &asking), GPUTUNE_OK);
    ck_assert_int_eq(gputune_bind(asking, "op", "", NULL, &table), GPUTUNE_OK);
    int misses = 0;
    errno = EDOM;
    for (int value = 513; value <= 1024; value++)
        misses += gputune_lookup(table, value, &config) == GPUTUNE_MISS;
    int kept = errno;
    ck_assert(misses == 512 && kept == EDOM);
    answer_once("");
    ck_assert_ptr_nonnull(strstr(request, "\"values\":[\"1024\"]"));
    ck_assert_int_eq(poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, 0), 0);

    /* Nobody accepts now, so the backlog fills. */
    for (int power = 0; power < 63; power++)
        ck_assert_int_eq(gputune_lookup(table, INT64_C(1) << power, &config), GPUTUNE_MISS);
    gputune_close(asking);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = fixture_suite("client_call", &tests);
    tcase_add_checked_fixture(tests, start_server, stop_server);
    tcase_add_loop_test(tests, answers_are_unwrapped, 0, GT_COUNT(answers));
    tcase_add_test(tests, long_answer_arrives_whole);
    tcase_add_test(tests, early_hang_up_raises_no_signal_and_keeps_the_reason);
    tcase_add_test(tests, bad_requests_are_not_sent);
    tcase_add_test(tests, silent_server_times_out_and_absent_one_is_told_apart);
    tcase_add_test(tests, path_may_be_longer_than_an_address);
    tcase_add_test(tests, tune_sends_exact_values);
    tcase_add_loop_test(tests, wait_reads_how_the_job_ended, 0, GT_COUNT(endings));
    tcase_add_test(tests, a_miss_asks_once_without_an_answer_and_keeps_errno);
    return suite;
}
