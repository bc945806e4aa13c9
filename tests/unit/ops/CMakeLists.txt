add_library(gt_test_ops STATIC sample.c)
target_link_libraries(gt_test_ops PUBLIC gt_ops PkgConfig::check)

gputune_unit_test(constraints gt_test_ops)
gputune_unit_test(manifest gt_test_ops)
gputune_unit_test(shapes gt_test_ops)
