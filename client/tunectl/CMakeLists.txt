# Everything that needs no daemon, so that unit tests can link it.
add_library(gt_tunectl STATIC
  cli/axes.c cli/options.c
  compare/difference.c compare/engine_process.c compare/loads.c compare/summary.c
  io/csv.c io/draft.c io/json_file.c io/programs.c io/shapes_csv.c io/sheet_number.c io/text_file.c
  io/text_map.c io/values.c
  model/engine.c model/installed.c model/layer.c model/model.c model/model_activation.c
  model/model_dtype.c model/model_families.c model/model_fields.c model/model_four_bit.c
  model/model_modules.c model/model_path.c model/model_read.c
  report/bench_csv.c report/comparisons.c report/effects.c report/failures.c report/history.c
  report/html.c report/page.c report/plot.c report/prometheus.c report/scale.c report/times.c
  tables/family.c tables/family_plan.c tables/family_read.c
  tables/fleet.c tables/folder_scan.c tables/folder_write.c tables/format.c tables/moe_down.c
  tables/moe_harm.c tables/moe_name.c tables/moe_plan.c tables/moe_read.c tables/moe_shipped.c
  tables/mori_names.c tables/mori_plan.c tables/mori_read.c tables/registry.c
  view/bench_report.c view/compare_report.c view/glyphs.c view/job_report.c view/progress.c
  view/requests.c view/screen.c view/spread.c view/table.c view/units.c)
gputune_embed(gt_tunectl gt_report_style BASE ${CMAKE_CURRENT_SOURCE_DIR}/report
              FILES ${CMAKE_CURRENT_SOURCE_DIR}/report/style.css)
target_link_libraries(gt_tunectl PUBLIC m gt_json)

add_executable(tunectl
  main.c
  capture/recording.c
  cli/interrupt.c cli/private_daemon.c cli/session.c
  commands/backup.c commands/bench.c commands/capture.c commands/challenge.c commands/commands.c
  commands/compare.c commands/compare_runs.c commands/doctor.c commands/export.c commands/help.c
  commands/history.c commands/import.c commands/jobs.c commands/listed_ops.c
  commands/model_request.c commands/new.c commands/op_check.c commands/op_choice.c commands/ops.c
  commands/recheck.c commands/regressions.c commands/report.c commands/reservation.c
  commands/script_check.c commands/shape_options.c commands/shape_request.c commands/shard.c
  commands/status.c commands/table_request.c commands/tune.c commands/tune_words.c commands/winners.c)
gputune_embed(tunectl gt_capture_hook BASE ${CMAKE_CURRENT_SOURCE_DIR}/capture
              FILES ${CMAKE_CURRENT_SOURCE_DIR}/capture/sitecustomize.py)
file(GLOB templates CONFIGURE_DEPENDS templates/*/*.json templates/*/*.cu templates/*/*.py)
gputune_embed(tunectl gt_templates BASE ${CMAKE_CURRENT_SOURCE_DIR}/templates FILES ${templates})
target_link_libraries(tunectl PRIVATE gt_tunectl gt_ops gputune_static)
