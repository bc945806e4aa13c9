add_library(gt_tune STATIC
  conclude.c duel.c effort.c explore.c flanks.c growth.c knowledge.c probe.c race.c retry.c
  screening.c session.c state.c stats.c survey.c trial.c tuner.c verdict.c
  core/builds.c core/containers.c core/ledger.c core/random.c core/space.c
  search/covariance.c search/linear.c search/odds.c search/plateau.c search/pool.c search/search.c
  search/strategy.c search/surrogate.c)
target_link_libraries(gt_tune PUBLIC gt_ops gt_schema m)

# The model's inner loops are several times faster vectorised, which -O2 leaves undone.
set_source_files_properties(search/covariance.c search/linear.c PROPERTIES COMPILE_OPTIONS -O3)
