add_library(gt_store_fixture STATIC fixture.c)
target_link_libraries(gt_store_fixture PUBLIC gt_store gt_ops PkgConfig::check)

gputune_unit_test(store_open gt_store_fixture PkgConfig::sqlite)
gputune_unit_test(store_jobs gt_store_fixture)
gputune_unit_test(store_winners gt_store_fixture)
