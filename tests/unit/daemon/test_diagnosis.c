/* The verdicts that tests/system/test_doctor.py cannot bring about on a real machine. */
#include "daemon/doctor/diagnosis.h"
#include "schema/checks.h"
#include "tests/unit/suite.h"
#include "tests/unit/support.h"

/* Of the last check. Deletes them all. */
static gt_check_status take_status(cJSON *checks)
{
    const cJSON *last = cJSON_GetArrayItem(checks, cJSON_GetArraySize(checks) - 1);
    gt_check_status status = gt_check_status_of(last);
    ck_assert_int_eq(gt_json_get(last, "fix") != NULL, status != GT_CHECK_OK);
    cJSON_Delete(checks);
    return status;
}

static gt_check_status versions_verdict(const char *driver, const char *nvrtc)
{
    cJSON *checks = cJSON_CreateArray();
    cJSON *reply = cJSON_CreateObject();
    cJSON_AddStringToObject(reply, "driver", driver);
    cJSON_AddStringToObject(reply, "nvrtc", nvrtc);
    gt_diagnose_toolkit(checks, &(gt_answer){.reply = reply}, true);
    cJSON_Delete(reply);
    return take_status(checks);
}

START_TEST(a_driver_must_reach_the_major_version_of_nvrtc)
{
    ck_assert_int_eq(versions_verdict("12.8", "13.0"), GT_CHECK_FAILED);
    ck_assert_int_eq(versions_verdict("9.2", "12.0"), GT_CHECK_FAILED);
    ck_assert_int_eq(versions_verdict("12.2", "12.8"), GT_CHECK_OK);
    ck_assert_int_eq(versions_verdict("13.0", "12.8"), GT_CHECK_OK);
}
END_TEST

static gt_check_status disk_verdict(double free_bytes, bool networked)
{
    cJSON *checks = cJSON_CreateArray();
    gt_diagnose_disk(checks, &(gt_disk_facts){"/state", free_bytes, networked});
    return take_status(checks);
}

START_TEST(a_disk_must_be_local_and_have_room)
{
    ck_assert_int_eq(disk_verdict(1e10, false), GT_CHECK_OK);
    ck_assert_int_eq(disk_verdict(1e8, false), GT_CHECK_WARNING);
    ck_assert_int_eq(disk_verdict(0, false), GT_CHECK_FAILED);
    ck_assert_int_eq(disk_verdict(1e10, true), GT_CHECK_WARNING);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("diagnosis");
    TCase *tests = add_case(suite, "verdicts");
    tcase_add_test(tests, a_driver_must_reach_the_major_version_of_nvrtc);
    tcase_add_test(tests, a_disk_must_be_local_and_have_room);
    return suite;
}
