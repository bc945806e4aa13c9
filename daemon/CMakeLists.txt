# One library for each folder, from the bottom up.
add_subdirectory(store)
add_subdirectory(tune)

add_library(gt_base STATIC
  base/callers.c base/files.c base/json_out.c base/lines.c base/settings.c base/store_turns.c
  base/stream.c base/trim.c base/util.c base/worker.c)
target_link_libraries(gt_base PUBLIC gt_json PkgConfig::uv Threads::Threads)

add_library(gt_gpus STATIC
  gpus/choice.c gpus/devices.c gpus/gpu_lock.c gpus/idle_memory.c gpus/nvml.c gpus/placement.c
  gpus/reservations.c)
target_link_libraries(gt_gpus PUBLIC gt_base ${CMAKE_DL_LIBS})

add_library(gt_runners STATIC
  runners/compilers.c runners/protocol.c runners/reaper.c runners/runner.c runners/spawn.c
  runners/standby.c runners/turn.c)
target_link_libraries(gt_runners PUBLIC gt_base gt_tune)

add_library(gt_node STATIC
  node/catalog.c node/claim.c node/node.c node/problems.c node/publish.c node/repair.c
  node/reserve.c)
target_link_libraries(gt_node PUBLIC gt_gpus gt_ops gt_runners gt_store)

add_library(gt_jobs STATIC
  jobs/archive.c jobs/intake.c jobs/job.c jobs/recheck.c jobs/recorder_bench.c jobs/recorder_open.c
  jobs/recorder_tasks.c jobs/recorder_write.c jobs/requesters.c jobs/series.c)
target_link_libraries(gt_jobs PUBLIC gt_node)

add_library(gt_queue STATIC
  queue/ahead.c queue/assign.c queue/contention.c queue/failover.c queue/lifecycle.c queue/part.c
  queue/placing.c queue/pruner.c queue/queue.c queue/reload.c queue/run.c)
target_link_libraries(gt_queue PUBLIC gt_jobs)

add_library(gt_doctor STATIC
  doctor/diagnosis.c doctor/examine.c doctor/inquiry.c)
target_link_libraries(gt_doctor PUBLIC gt_node)

add_library(gt_report STATIC
  report/comparisons.c report/effects.c report/failures.c report/history.c report/metrics.c
  report/report.c report/rows.c)
target_link_libraries(gt_report PUBLIC gt_base gt_store PRIVATE PkgConfig::sqlite)

set(methods
  app_request.c backup.c bench.c challenge.c comparisons.c doctor.c get.c jobs.c metrics.c pins.c
  recheck.c report.c request.c request_log.c reservations.c status.c subject.c submit.c transfer.c
  winners.c)
list(TRANSFORM methods PREPEND server/methods/)
add_library(gt_methods STATIC ${methods})
target_link_libraries(gt_methods PUBLIC gt_doctor gt_queue gt_report)

add_executable(gputuned main.c
  server/access.c server/admission.c server/buffer_limits.c server/clients.c
  server/connection.c server/dispatch.c server/envelope.c server/rpc.c server/service.c
  server/stop_signal.c server/upkeep.c)
target_link_libraries(gputuned PRIVATE gt_methods)
