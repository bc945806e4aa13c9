add_library(gt_tune STATIC
  builds.c conclude.c containers.c duel.c effort.c explore.c flanks.c growth.c job.c knowledge.c
  ledger.c probe.c race.c random.c screen.c session.c space.c stats.c survey.c trial.c tuner.c
  verdict.c
  search/covariance.c search/linear.c search/model.c search/odds.c search/plateau.c search/pool.c
  search/search.c search/temper.c)
target_link_libraries(gt_tune PUBLIC gt_ops gt_schema m)

# The model's inner loops are several times faster vectorised, which -O2 leaves undone.
set_source_files_properties(search/covariance.c search/linear.c PROPERTIES COMPILE_OPTIONS -O3)
