#pragma once

#include <check.h>

/* Each test program defines this; suite.c runs it. */
Suite *test_suite(void);
