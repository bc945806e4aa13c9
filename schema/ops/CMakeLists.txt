add_library(gt_ops STATIC axis.c constraints.c expression.c manifest.c manifest_fields.c
                          manifest_print.c manifest_space.c shapes.c
                          defaults.c kernel.c kernel_arguments.c manifest_place.c quantity.c)
target_link_libraries(gt_ops PUBLIC gt_json PkgConfig::sqlite)
