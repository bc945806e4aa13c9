# Everything that needs no daemon, so that unit tests can link it.
add_library(gt_tunectl STATIC
  memory.c
  cli/axes.c cli/options.c
  formats/csv.c formats/shapes_csv.c formats/sheet_number.c formats/text_file.c
  view/glyphs.c view/job_report.c view/progress.c view/requests.c view/screen.c view/spread.c view/table.c
  view/units.c view/values.c)
target_link_libraries(gt_tunectl PUBLIC gt_json)

add_executable(tunectl
  main.c
  commands/commands.c commands/help.c commands/jobs.c commands/ops.c commands/shape_request.c
  commands/status.c commands/tune.c commands/winners.c
  link/interrupt.c link/private_daemon.c link/session.c)
target_link_libraries(tunectl PRIVATE gt_tunectl gputune_static)
