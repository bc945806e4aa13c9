add_library(gt_store STATIC
  catalog.c db.c duels.c image.c jobs.c keys.c open.c publisher.c snapshot_file.c
  snapshot_records.c trials.c winners.c)
target_sources(gt_store PRIVATE copy.c imports.c owners.c prune.c uploads.c)
target_link_libraries(gt_store PUBLIC gt_json PRIVATE PkgConfig::sqlite)
target_sources(gt_store PRIVATE identities.c pins.c timings.c)

set(folder ${PROJECT_SOURCE_DIR}/schema/migrations)
file(GLOB migrations CONFIGURE_DEPENDS ${folder}/*.sql)
gputune_embed(gt_store gt_migrations BASE ${folder} FILES ${migrations})
