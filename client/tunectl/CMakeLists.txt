# Everything that needs no daemon, so that unit tests can link it.
add_library(gt_tunectl STATIC
  memory.c
  cli/axes.c cli/options.c
  formats/csv.c formats/draft.c formats/shapes_csv.c formats/sheet_number.c formats/text_file.c
  view/glyphs.c view/job_report.c view/progress.c view/requests.c view/screen.c view/spread.c view/table.c
  view/units.c view/values.c)
target_sources(gt_tunectl PRIVATE
  formats/fleet.c formats/folder_scan.c formats/folder_write.c formats/format.c formats/json_file.c
  formats/index.c formats/model.c formats/model_dtype.c formats/model_path.c
  formats/model_shapes.c formats/moe_name.c formats/moe_plan.c formats/moe_read.c
  formats/mori_names.c formats/mori_plan.c formats/mori_read.c)
target_sources(gt_tunectl PRIVATE formats/bench_csv.c view/bench_report.c)
target_sources(gt_tunectl PRIVATE
  formats/prometheus.c report/effects.c report/failures.c report/history.c report/html.c
  report/page.c report/plot.c report/scale.c report/times.c)
gputune_embed(gt_tunectl gt_report_style BASE ${CMAKE_CURRENT_SOURCE_DIR}/report
              FILES ${CMAKE_CURRENT_SOURCE_DIR}/report/style.css)
target_link_libraries(gt_tunectl PUBLIC m gt_json)

add_executable(tunectl
  main.c
  commands/commands.c commands/help.c commands/jobs.c commands/ops.c commands/shape_request.c
  commands/doctor.c commands/status.c commands/tune.c commands/winners.c
  link/interrupt.c link/private_daemon.c link/session.c)
target_sources(tunectl PRIVATE
  commands/backup.c commands/export.c commands/import.c commands/model_request.c commands/shard.c)
target_sources(tunectl PRIVATE commands/bench.c commands/recheck.c commands/report.c)
target_link_libraries(tunectl PRIVATE gt_tunectl gputune_static)

# For kernel authors: new, and ops --check.
target_sources(tunectl PRIVATE commands/new.c commands/op_check.c link/programs.c)
target_link_libraries(tunectl PRIVATE gt_ops)
file(GLOB templates CONFIGURE_DEPENDS templates/*/*.json templates/*/*.cu templates/*/*.py)
gputune_embed(tunectl gt_templates BASE ${CMAKE_CURRENT_SOURCE_DIR}/templates FILES ${templates})
