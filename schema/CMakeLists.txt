add_library(gt_schema STATIC
  base64.c choices.c decode.c dtype.c error.c failure.c fields.c packed.c snapshot.c text.c)

add_library(gt_json STATIC json.c)
target_link_libraries(gt_json PUBLIC gt_schema PkgConfig::cjson m)
target_sources(gt_json PRIVATE checks.c)

add_subdirectory(ops)
