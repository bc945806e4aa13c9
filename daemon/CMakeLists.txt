add_subdirectory(store)
add_subdirectory(tune)

add_library(gt_base STATIC base/json_out.c base/lines.c base/settings.c base/stream.c base/util.c
                           base/worker.c)
target_sources(gt_base PRIVATE base/callers.c base/store_turns.c base/trim.c)
target_link_libraries(gt_base PUBLIC gt_json PkgConfig::uv Threads::Threads)

add_library(gt_queue STATIC
  queue/archive.c queue/askers.c queue/catalog.c queue/company.c queue/compilers.c queue/devices.c
  queue/errands.c queue/job.c queue/node.c queue/nvml.c queue/protocol.c queue/queue.c
  queue/reaper.c queue/recorder_open.c queue/recorder_write.c queue/run.c queue/runner.c
  queue/reload.c queue/schedule.c queue/spawn.c queue/turn.c)
target_sources(gt_queue PRIVATE queue/assign.c queue/intake.c queue/part.c queue/recheck.c
                                queue/lifecycle.c queue/placing.c queue/recorder_bench.c queue/series.c)
target_sources(gt_queue PRIVATE queue/gpu_lock.c queue/janitor.c queue/reserve.c)
target_link_libraries(gt_queue PUBLIC gt_base gt_ops gt_store gt_tune ${CMAKE_DL_LIBS})

add_library(gt_doctor STATIC doctor/diagnosis.c doctor/examine.c doctor/inquiry.c)
target_link_libraries(gt_doctor PUBLIC gt_queue)

add_executable(gputuned main.c server/claim.c server/dispatch.c server/jobs.c server/rpc.c
                        server/status.c server/submit.c server/winners.c)
target_sources(gputuned PRIVATE server/service.c server/stop_signal.c)
target_sources(gputuned PRIVATE server/access.c server/connection.c server/envelope.c
                                server/hoarding.c server/seats.c server/backup.c)
target_sources(gputuned PRIVATE server/request.c server/request_book.c)
target_sources(gputuned PRIVATE server/bench.c server/pins.c server/recheck.c server/subject.c)
target_link_libraries(gputuned PRIVATE gt_queue gt_doctor)
target_sources(gputuned PRIVATE server/doctor.c)
target_sources(gputuned PRIVATE server/transfer.c)

add_library(gt_report STATIC report/effects.c report/failures.c report/history.c report/metrics.c
                             report/report.c report/rows.c)
target_link_libraries(gt_report PUBLIC gt_base gt_store PRIVATE PkgConfig::sqlite)
target_sources(gputuned PRIVATE server/metrics.c server/report.c)
target_link_libraries(gputuned PRIVATE gt_report)
