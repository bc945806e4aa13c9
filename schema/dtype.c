#include "schema/dtype.h"

#include <string.h>

#include "schema/util/text.h"

static const gt_dtype dtypes[] = {
    {"bf16", 16, {"bfloat16"}},
    {"fp16", 16, {"float16", "half", "f16"}},
    {"fp32", 32, {"float32", "float", "f32", "single"}},
    {"fp64", 64, {"float64", "double", "f64"}},
    {"fp8_e4m3", 8, {"fp8", "float8_e4m3fn", "fp8_e4m3fn", "e4m3", "fp8_w8a8"}},
    {"fp8_e4m3_fnuz", 8, {"float8_e4m3fnuz", "fp8_e4m3fnuz"}},
    {"fp8_e5m2", 8, {"float8_e5m2", "e5m2"}},
    {"fp4", 4, {"float4_e2m1fn_x2", "fp4_e2m1", "e2m1"}},
    {"int8", 8, {"i8", "s8"}},
    {"uint8", 8, {"u8"}},
    {"int16", 16, {"i16", "s16"}},
    {"uint16", 16, {"u16"}},
    {"int32", 32, {"i32", "s32"}},
    {"uint32", 32, {"u32"}},
    {"int64", 64, {"i64", "s64"}},
    {"uint64", 64, {"u64"}},
};

static const char *skip_module(const char *spelling)
{
    static const char *const modules[] = {"torch", "tl", "np", "numpy"};
    char module[8];
    size_t length = strcspn(spelling, ".");
    if (spelling[length] != '.' || length >= sizeof module)
        return spelling;
    gt_copy(module, length + 1, spelling);
    for (size_t i = 0; i < GT_COUNT(modules); i++)
        if (gt_equal_nocase(module, modules[i]))
            return spelling + length + 1;
    return spelling;
}

const gt_dtype *gt_dtype_find(const char *spelling)
{
    spelling = skip_module(spelling);
    for (size_t i = 0; i < GT_COUNT(dtypes); i++) {
        if (gt_equal_nocase(spelling, dtypes[i].name))
            return &dtypes[i];
        for (const char *const *alias = dtypes[i].aliases; *alias; alias++)
            if (gt_equal_nocase(spelling, *alias))
                return &dtypes[i];
    }
    return NULL;
}
