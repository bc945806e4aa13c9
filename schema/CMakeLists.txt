add_library(gt_schema STATIC
  choices.c dtype.c failure.c fields.c packed.c snapshot.c
  util/base64.c util/decode.c util/error.c util/memory.c util/text.c)

add_library(gt_json STATIC checks.c fields_json.c util/json.c)
target_link_libraries(gt_json PUBLIC gt_schema PkgConfig::cjson m)

add_subdirectory(ops)
