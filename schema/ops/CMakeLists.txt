add_library(gt_ops STATIC
  axis.c config.c constraints.c defaults.c expression.c kernel.c kernel_arguments.c manifest.c
  manifest_fields.c manifest_lists.c manifest_place.c manifest_print.c manifest_space.c quantity.c
  shapes.c)
target_link_libraries(gt_ops PUBLIC gt_json PkgConfig::sqlite)
