add_library(gt_store STATIC
  catalog.c changes.c copy.c db.c duels.c files.c history.c identities.c image.c imports.c jobs.c
  keys.c open.c owners.c pins.c prune.c publisher.c rekey.c snapshot_file.c snapshot_records.c
  comparisons.c timings.c trials.c uploads.c winners.c)
target_link_libraries(gt_store PUBLIC gt_base gt_ops PRIVATE PkgConfig::sqlite)

set(folder ${PROJECT_SOURCE_DIR}/schema/migrations)
file(GLOB migrations CONFIGURE_DEPENDS ${folder}/*.sql)
gputune_embed(gt_store gt_migrations BASE ${folder} FILES ${migrations})
