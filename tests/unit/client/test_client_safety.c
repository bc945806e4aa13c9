/* Readers against a publisher that never rests, restarts or is gone, and against spoiled files. */
#include <dirent.h>
#include <fcntl.h>
#include <gputune.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "schema/snapshot.h"
#include "tests/unit/store/fixture.h"

static gputune *gt;
static gputune_table *table;

static void open_table(void)
{
    ck_assert_int_eq(gputune_open(fixture.socket, 0, &gt), GPUTUNE_OK);
    ck_assert_int_eq(gputune_bind(gt, "gemm", "n=64", NULL, &table), GPUTUNE_OK);
}

static int64_t served(int64_t m)
{
    gputune_config config;
    gputune_lookup(table, m, &config);
    return gputune_int(&config, "id", 0);
}

static void await_id(int64_t m, int64_t id)
{
    for (int tries = 0; tries < 6000 && served(m) != id; tries++)
        usleep(10000);
    ck_assert_int_eq(served(m), id);
}

static void restart(void)
{
    fixture_close();
    fixture_open();
    fixture_publish();
}

/* A config whose every value, and whose size, follow from its id. */
static void publish_patterned(int id)
{
    gt_shape shape = fields("m=8 n=64 dtype=bf16");
    gt_config config = fields("id=%d", id);
    for (int i = 0; i < 16 + id % 16; i++)
        config.items[config.count++] = fields("p%038d=%d", i, id).items[0];
    MUST(gt_store_put_winner(fixture.store, &(gt_store_key){"gemm", TARGET, &shape}, &config,
                             GT_ORIGIN_TUNED, NULL, &fixture.error));
    fixture_publish();
}

enum { LAST_ID = 600, READERS = 3, NO_SECCOMP = 77 };

/* Reads until the last id. Returns NULL unless it met a miss, a torn config or a step back. */
static void *read_patterned(void *unused)
{
    (void)unused;
    gputune_config config;
    for (int64_t newest = 0, round = 0; newest < LAST_ID; round++) {
        if (gputune_lookup(table, 8, &config) != GPUTUNE_OK)
            return "miss";
        int64_t id = gputune_int(&config, "id", -1);
        if (id < newest)
            return "step back";
        gputune_value value;
        int count = 0;
        for (; gputune_value_at(&config, count, &value) == GPUTUNE_OK; count++)
            if (value.integer != id)
                return "mixed values";
        if (count != 17 + id % 16)
            return "wrong size";
        newest = id;
        if (round % 64 == 0)
            usleep(50);
    }
    return NULL;
}

START_TEST(racing_readers_see_whole_configs)
{
    publish_patterned(1);
    open_table();
    pid_t child = fork();
    if (child == 0) {
        alarm(240);
        _exit(read_patterned(NULL) != NULL);
    }
    pthread_t readers[READERS];
    for (int i = 0; i < READERS; i++)
        ck_assert_int_eq(pthread_create(&readers[i], NULL, read_patterned, NULL), 0);
    /* The first half outgrows the file; the second also restarts. */
    for (int id = 2; id <= LAST_ID; id++) {
        publish_patterned(id);
        if (id > LAST_ID / 2 && id % 20 == 0)
            restart();
    }
    for (int i = 0; i < READERS; i++) {
        void *fault;
        pthread_join(readers[i], &fault);
        ck_assert_msg(!fault, "%s", (char *)fault);
    }
    int status;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    gputune_close(gt);
}
END_TEST

START_TEST(reader_may_start_first_and_end_last)
{
    open_table();
    ck_assert(served(8) == 0 && gputune_generation(gt) == 0);
    put_gemm(8, 1);
    fixture_publish();
    await_id(8, 1);
    fixture_close();
    ck_assert_int_eq(served(8), 1);
    gputune_close(gt);
    open_table();
    ck_assert_int_eq(served(8), 1);
    gputune_close(gt);
}
END_TEST

START_TEST(deleted_snapshot_is_made_again)
{
    put_gemm(8, 1);
    fixture_publish();
    open_table();
    ck_assert_int_eq(unlink(fixture.snapshot), 0);
    put_gemm(8, 2);
    fixture_publish();
    ck_assert_int_eq(served(8), 2);

    /* Deleted between two daemons, the old file cannot be flagged. A miss finds the new one. */
    fixture_close();
    ck_assert_int_eq(unlink(fixture.snapshot), 0);
    fixture_open();
    put_gemm(16, 3);
    fixture_publish();
    await_id(16, 3);
    gputune_close(gt);
}
END_TEST

START_TEST(failed_publication_is_made_up_for)
{
    put_gemm(8, 1);
    fixture_publish();
    open_table();
    char draft[PATH_MAX + 8];
    snprintf(draft, sizeof draft, "%s.new", fixture.snapshot);
    ck_assert_int_eq(mkdir(draft, 0700), 0);
    /* More than the file holds, so that the append breaks off and a new file is needed. */
    MUST(gt_store_begin(fixture.store, &fixture.error));
    for (int m = 8; m < 6000; m++)
        put_gemm(m, m);
    MUST(gt_store_end(fixture.store, true, &fixture.error));
    ck_assert(!gt_publish(fixture.publisher, &fixture.error));
    MUST(strstr(fixture.error.message, draft));
    ck_assert(served(8) == 1 && served(9) == 0);
    ck_assert_int_eq(rmdir(draft), 0);
    fixture_publish();
    for (int m = 8; m < 6000; m++)
        ck_assert_int_eq(served(m), m);
    gputune_close(gt);
}
END_TEST

#ifndef __SANITIZE_THREAD__
START_TEST(hits_make_no_system_call)
{
    put_gemm(8, 1);
    fixture_publish();
    open_table();
    put_gemm(8, 2);
    fixture_publish();
    pid_t child = fork();
    if (child == 0) {
        if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0)
            _exit(NO_SECCOMP);
        /* Any call but read, write and this exit now kills the process. */
        syscall(SYS_exit, served(8) == 2 && served(1) == 2 ? 0 : 1);
    }
    int status;
    ck_assert(waitpid(child, &status, 0) == child && WIFEXITED(status));
    if (WEXITSTATUS(status) == NO_SECCOMP)
        puts("SKIPPED hits_make_no_system_call: strict seccomp is not available");
    else
        ck_assert_int_eq(WEXITSTATUS(status), 0);
    gputune_close(gt);
}
END_TEST
#endif

START_TEST(kill_during_a_replacement_strands_nobody)
{
    put_gemm(8, 1);
    fixture_publish();
    open_table();
    fixture_close();
    int old = open(fixture.snapshot, O_WRONLY);
    uint64_t state = GT_SNAPSHOT_REPLACING;
    ck_assert(pwrite(old, &state, sizeof state, 0) == sizeof state && close(old) == 0);
    ck_assert_int_eq(served(8), 1);
    ck_assert_int_eq(unlink(fixture.snapshot), 0);
    fixture_open();
    put_gemm(8, 2);
    fixture_publish();
    await_id(8, 2);
    gputune_close(gt);
}
END_TEST

static int snapshot_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    ck_assert_ptr_nonnull(maps);
    int count = 0;
    for (char line[PATH_MAX]; fgets(line, sizeof line, maps);)
        count += strstr(line, fixture.snapshot) != NULL;
    fclose(maps);
    return count;
}

static int descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    ck_assert_ptr_nonnull(folder);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

START_TEST(mappings_and_descriptors_do_not_accumulate)
{
    fixture_publish();
    open_table();
    int before = descriptors();
    for (int id = 1; id <= 40; id++) {
        put_gemm(8, id);
        restart();
        ck_assert_int_eq(served(8), id);
    }
    ck_assert_int_eq(descriptors(), before);
    fixture_close();
    ck_assert_int_le(snapshot_mappings(), 2);
    gputune_close(gt);
    ck_assert_int_eq(snapshot_mappings(), 0);
}
END_TEST

static unsigned char *two_winners(size_t *size)
{
    put_gemm(8, 1);
    put_gemm(16, 2);
    fixture_publish();
    fixture_close();
    return read_file(fixture.snapshot, size);
}

START_TEST(any_flipped_byte_gives_the_truth_or_a_miss)
{
    size_t size;
    unsigned char *bytes = two_winners(&size);
    int fd = open(fixture.snapshot, O_WRONLY), misses = 0;
    uint64_t seed = 1;
    for (off_t at = 0; at < (off_t)gt_snapshot_first_record(size) + 512; at++) {
        unsigned char flipped = bytes[at] ^ 1 << random_below(&seed, 8);
        ck_assert_int_eq(pwrite(fd, &flipped, 1, at), 1);
        open_table();
        int64_t small = served(8), large = served(9);
        ck_assert((small == 1 || small == 0) && (large == 2 || large == 0) && served(17) == 0);
        misses += small == 0;
        gputune_close(gt);
        ck_assert_int_eq(pwrite(fd, bytes + at, 1, at), 1);
    }
    ck_assert_int_gt(misses, 200);
    close(fd);
    free(bytes);
}
END_TEST

START_TEST(scribbling_under_a_reader_cannot_crash_it)
{
    size_t size;
    unsigned char *bytes = two_winners(&size);
    int fd = open(fixture.snapshot, O_WRONLY);
    uint64_t seed = 2;
    for (int round = 0; round < 2000; round++) {
        open_table();
        ck_assert_int_eq(served(8), 1);
        off_t at = (off_t)gt_snapshot_first_record(size) + 4 * random_below(&seed, 100);
        uint32_t word = random_below(&seed, UINT32_MAX) >> random_below(&seed, 32);
        ck_assert_int_eq(pwrite(fd, &word, sizeof word, at), sizeof word);
        for (int m = 8; m <= 24; m += 8)
            served(m);
        gputune_close(gt);
        ck_assert_int_eq(pwrite(fd, bytes + at, sizeof word, at), sizeof word);
    }
    close(fd);
    free(bytes);
}
END_TEST

START_TEST(foreign_files_give_misses_until_the_next_start)
{
    size_t size;
    unsigned char *bytes = two_winners(&size);
    size_t sizes[] = {0, 7, size / 2, size - 1, size};
    if (_i == 4)
        memset(bytes, 'x', size);
    if (_i < 5)
        replace_file(fixture.snapshot, bytes, sizes[_i]);
    else
        ck_assert(unlink(fixture.snapshot) == 0 && mkfifo(fixture.snapshot, 0600) == 0);
    free(bytes);
    open_table();
    ck_assert_int_eq(served(8), 0);
    restart();
    ck_assert_int_eq(gputune_thaw(gt), GPUTUNE_OK);
    ck_assert_int_eq(served(8), 1);
    gputune_close(gt);
}
END_TEST

START_TEST(snapshot_is_readable_whatever_the_umask)
{
    mode_t before = umask(0077);
    fixture_publish();
    umask(before);
    struct stat file;
    ck_assert(stat(fixture.snapshot, &file) == 0 && (file.st_mode & 0777) == 0644);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = fixture_suite("client_safety", &tests);
    tcase_add_test(tests, racing_readers_see_whole_configs);
    tcase_add_test(tests, reader_may_start_first_and_end_last);
    tcase_add_test(tests, deleted_snapshot_is_made_again);
    tcase_add_test(tests, failed_publication_is_made_up_for);
#ifndef __SANITIZE_THREAD__ /* whose runtime has a thread and system calls of its own */
    tcase_add_test(tests, hits_make_no_system_call);
#endif
    tcase_add_test(tests, kill_during_a_replacement_strands_nobody);
    tcase_add_test(tests, mappings_and_descriptors_do_not_accumulate);
    tcase_add_test(tests, any_flipped_byte_gives_the_truth_or_a_miss);
    tcase_add_test(tests, scribbling_under_a_reader_cannot_crash_it);
    tcase_add_loop_test(tests, foreign_files_give_misses_until_the_next_start, 0, 6);
    tcase_add_test(tests, snapshot_is_readable_whatever_the_umask);
    return suite;
}
