#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/store/db.h"
#include "daemon/store/jobs.h"
#include "tests/unit/store/fixture.h"

static void run_sql(const char *sql, bool leave_log)
{
    sqlite3 *db;
    ck_assert_int_eq(sqlite3_open(fixture.database, &db), SQLITE_OK);
    sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, leave_log, NULL);
    ck_assert_int_eq(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(db);
}

static void assert_refused_untouched(const char *cause)
{
    char log[PATH_MAX + 8];
    snprintf(log, sizeof log, "%s-wal", fixture.database);
    int had_log = access(log, F_OK);
    size_t size, size_after;
    unsigned char *before = read_file(fixture.database, &size);
    ck_assert_ptr_null(gt_store_open(fixture.database, &fixture.error));
    MUST(strstr(fixture.error.message, cause) && strstr(fixture.error.message, fixture.folder));
    unsigned char *after = read_file(fixture.database, &size_after);
    ck_assert(size == size_after && memcmp(before, after, size) == 0);
    ck_assert_int_eq(access(log, F_OK), had_log);
    free(before);
    free(after);
}

static int64_t winner_count(void)
{
    int64_t count;
    MUST(gt_store_count_winners(fixture.store, &count, &fixture.error));
    return count;
}

START_TEST(newer_database_is_refused)
{
    fixture_close();
    run_sql("PRAGMA user_version = 999", _i);
    assert_refused_untouched("newer gputune (schema version 999");
}
END_TEST

START_TEST(foreign_database_is_refused)
{
    fixture_close();
    unlink(fixture.database);
    run_sql("CREATE TABLE recipes (name TEXT)", false);
    assert_refused_untouched("not a gputune database");
}
END_TEST

START_TEST(corrupt_database_is_refused)
{
    enum { PAGE = 4096 };
    put_gemm(1, 1);
    fixture_close();
    size_t size;
    unsigned char *bytes = read_file(fixture.database, &size);
    for (size_t page = 0; page < size; page += PAGE) {
        unsigned char kept[PAGE];
        memcpy(kept, bytes + page, PAGE);
        memset(bytes + page, 0x5a, PAGE);
        replace_file(fixture.database, bytes, size);
        assert_refused_untouched("corrupt");
        memcpy(bytes + page, kept, PAGE);
    }
    replace_file(fixture.database, bytes, size / 2);
    assert_refused_untouched("corrupt");
    free(bytes);
}
END_TEST

START_TEST(large_database_is_still_checked)
{
    put_gemm(1, 1);
    int64_t page =
        gt_db_run(fixture.store, "SELECT rootpage FROM sqlite_schema WHERE name = 'winners'", "");
    fixture_close();
    run_sql("INSERT INTO configs (config) VALUES (hex(zeroblob(3000000)))", false);
    fixture_open();
    fixture_close();
    size_t size;
    unsigned char *bytes = read_file(fixture.database, &size);
    ck_assert_uint_gt(size, 8 << 20);
    memset(bytes + (page - 1) * 4096, 0x5a, 4096);
    replace_file(fixture.database, bytes, size);
    free(bytes);
    assert_refused_untouched("corrupt");
}
END_TEST

START_TEST(missing_folder_is_named)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/absent/gputune.db", fixture.folder);
    ck_assert_ptr_null(gt_store_open(path, &fixture.error));
    MUST(strstr(fixture.error.message, path) && strstr(fixture.error.message, "No such file"));
}
END_TEST

START_TEST(tables_are_strict_and_logged)
{
    ck_assert(gt_db_run(fixture.store, "SELECT journal_mode = 'wal' FROM pragma_journal_mode", ""));
    ck_assert(gt_db_run(fixture.store,
                        "SELECT min(strict) FROM pragma_table_list"
                        " WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
                        ""));
}
END_TEST

START_TEST(committed_writes_survive_a_kill)
{
    fixture_close();
    pid_t child = fork();
    if (child == 0) {
        fixture_open();
        put_gemm(1, 1);
        MUST(gt_store_begin(fixture.store, &fixture.error));
        put_gemm(2, 2);
        raise(SIGKILL);
    }
    ck_assert_int_eq(waitpid(child, NULL, 0), child);
    fixture_open();
    ck_assert_int_eq(winner_count(), 1);
}
END_TEST

START_TEST(transactions_nest)
{
    MUST(gt_store_begin(fixture.store, &fixture.error));
    put_gemm(1, 1);
    MUST(gt_store_begin(fixture.store, &fixture.error));
    put_gemm(2, 2);
    ck_assert(!gt_store_end(fixture.store, false, &fixture.error));
    ck_assert(!gt_store_set_job_state(fixture.store, 7, "done", NULL, &fixture.error));
    put_gemm(3, 3);
    ck_assert(!gt_publish(fixture.publisher, &fixture.error));
    MUST(gt_store_end(fixture.store, true, &fixture.error));
    ck_assert_int_eq(winner_count(), 2);
}
END_TEST

START_TEST(full_disk_fails_the_write_and_heals)
{
    static char request[100000];
    memset(request, 'x', sizeof request - 1);
    int64_t id = 0;
    gt_db_script(fixture.store, "PRAGMA max_page_count = 1");
    ck_assert(!gt_store_add_job(fixture.store, "gemm", request, &id, &fixture.error));
    MUST(strstr(fixture.error.message, "full"));
    ck_assert_int_eq(winner_count(), 0);
    gt_db_script(fixture.store, "PRAGMA max_page_count = 100000");
    MUST(gt_store_add_job(fixture.store, "gemm", request, &id, &fixture.error));
    ck_assert_int_eq(id, 1);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = fixture_suite("store_open", &tests);
    tcase_add_loop_test(tests, newer_database_is_refused, 0, 2);
    tcase_add_test(tests, foreign_database_is_refused);
    tcase_add_test(tests, corrupt_database_is_refused);
    tcase_add_test(tests, large_database_is_still_checked);
    tcase_add_test(tests, missing_folder_is_named);
    tcase_add_test(tests, tables_are_strict_and_logged);
    tcase_add_test(tests, committed_writes_survive_a_kill);
    tcase_add_test(tests, transactions_nest);
    tcase_add_test(tests, full_disk_fails_the_write_and_heals);
    return suite;
}
