add_library(gt_tune STATIC
  builds.c conclude.c containers.c duel.c explore.c job.c knowledge.c ledger.c race.c random.c
  screen.c search.c session.c space.c stats.c survey.c trial.c tuner.c verdict.c)
target_link_libraries(gt_tune PUBLIC gt_ops gt_schema m)
