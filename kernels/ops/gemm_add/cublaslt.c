#include "kernels/ops/gemm_add/cublaslt.h"

#include <assert.h>
#include <cublasLt.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "schema/util/text.h"

#define FUNCTIONS(X)                                                                               \
    X(cublasLtCreate)                                                                              \
    X(cublasLtGetStatusString)                                                                     \
    X(cublasLtGetVersion)                                                                          \
    X(cublasLtMatmul)                                                                              \
    X(cublasLtMatmulAlgoCheck)                                                                     \
    X(cublasLtMatmulAlgoGetHeuristic)                                                              \
    X(cublasLtMatmulDescInit_internal)                                                             \
    X(cublasLtMatmulDescSetAttribute)                                                              \
    X(cublasLtMatmulPreferenceInit_internal)                                                       \
    X(cublasLtMatmulPreferenceSetAttribute)                                                        \
    X(cublasLtMatrixLayoutInit_internal)                                                           \
    X(cublasLtMatrixLayoutSetAttribute)

#define TRY_LT(name, ...) GT_TRY(status_of(lt.name(__VA_ARGS__), #name, error))

enum { MAX_DEVICES = 64, ALIGNMENT = 256, USABLE_BYTES = GT_CUBLASLT_WORKSPACE_BYTES - ALIGNMENT };

static_assert(sizeof(cublasLtMatmulAlgo_t) == sizeof(((gt_cublaslt_choice *)0)->algorithm),
              "a choice holds an algorithm");

static struct {
#define DECLARE(name) __typeof__(name) *(name);
    FUNCTIONS(DECLARE)
} lt;

static bool loaded;
static gt_error load_error;

/* The library's matrices are column-major, so it computes D' = B A' + C'. */
typedef struct {
    cublasLtMatmulDescOpaque_t product;
    cublasLtMatrixLayoutOpaque_t a, b, d;
} description;

static bool load(gt_error *error)
{
    char usual[32];
    snprintf(usual, sizeof usual, "libcublasLt.so.%d", CUBLAS_VER_MAJOR);
    const char *named = secure_getenv("GPUTUNE_CUBLASLT");
    if (named && strcmp(named, "off") == 0)
        return gt_fail(error, "GPUTUNE_CUBLASLT is off");
    void *library = dlopen(named && *named ? named : usual, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return gt_fail(error, "%s", dlerror());
#define ROW(name) {#name, (void **)&lt.name},
    const gt_symbol functions[] = {FUNCTIONS(ROW)};
    const char *missing = gt_find_symbols(library, functions, GT_COUNT(functions));
    return !missing || gt_fail(error, "the library lacks %s", missing);
}

static void load_once(void)
{
    loaded = load(&load_error);
}

bool gt_cublaslt_present(gt_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    return loaded || gt_fail(error, "the config needs cuBLASLt: %s", load_error.message);
}

void gt_cublaslt_add_version(char *toolchain, size_t size)
{
    if (!gt_cublaslt_present(NULL))
        return;
    size_t version = lt.cublasLtGetVersion();
    gt_append(toolchain, size, ", cuBLASLt %zu.%zu.%zu", version / 10000, version / 100 % 100,
              version % 100);
}

static gt_why status_of(cublasStatus_t status, const char *doing, gt_error *error)
{
    if (status == CUBLAS_STATUS_SUCCESS)
        return GT_WHY_NONE;
    return gt_refuse(status == CUBLAS_STATUS_NOT_SUPPORTED ? GT_WHY_INVALID : GT_WHY_ERROR, error,
                     "%s: %s", doing, lt.cublasLtGetStatusString(status));
}

/* One handle for each device lasts as long as the process: destroying one would synchronise. */
static gt_why find_handle(void **handle, gt_error *error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static cublasLtHandle_t handles[MAX_DEVICES];
    CUdevice device;
    GT_TRY_CUDA(cuCtxGetDevice, &device);
    if (device < 0 || device >= MAX_DEVICES)
        return gt_refuse(GT_WHY_INVALID, error, "cuBLASLt is used on %d GPUs at most", MAX_DEVICES);
    pthread_mutex_lock(&lock);
    cublasStatus_t status =
        handles[device] ? CUBLAS_STATUS_SUCCESS : lt.cublasLtCreate(&handles[device]);
    *handle = handles[device];
    pthread_mutex_unlock(&lock);
    return status_of(status, "cublasLtCreate", error);
}

static gt_why lay_out(cublasLtMatrixLayout_t layout, cudaDataType type, int32_t batch, int rows,
                      int columns, gt_error *error)
{
    int64_t stride = (int64_t)rows * columns;
    TRY_LT(cublasLtMatrixLayoutInit_internal, layout, sizeof *layout, type, columns, rows, columns);
    TRY_LT(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
           sizeof batch);
    TRY_LT(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
           &stride, sizeof stride);
    return GT_WHY_NONE;
}

static gt_why describe(const gt_gemm_shape *shape, description *d, gt_error *error)
{
    static const cudaDataType inputs[] = {
        [GT_GEMM_BF16] = CUDA_R_16BF, [GT_GEMM_FP16] = CUDA_R_16F, [GT_GEMM_INT8] = CUDA_R_8I};
    bool integers = shape->dtype == GT_GEMM_INT8;
    cudaDataType output = integers ? CUDA_R_32I : CUDA_R_32F;
    int32_t transposed = CUBLAS_OP_T;
    TRY_LT(cublasLtMatmulDescInit_internal, &d->product, sizeof d->product,
           integers ? CUBLAS_COMPUTE_32I : CUBLAS_COMPUTE_32F, output);
    TRY_LT(cublasLtMatmulDescSetAttribute, &d->product, CUBLASLT_MATMUL_DESC_TRANSA, &transposed,
           sizeof transposed);
    GT_TRY(lay_out(&d->a, inputs[shape->dtype], shape->batch, shape->m, shape->k, error));
    GT_TRY(lay_out(&d->b, inputs[shape->dtype], shape->batch, shape->n, shape->k, error));
    return lay_out(&d->d, output, shape->batch, shape->m, shape->n, error);
}

/* Launches promise 16-byte alignment, where the library would assume 256. */
static gt_why state_limits(cublasLtMatmulPreference_t limits, gt_error *error)
{
    static const cublasLtMatmulPreferenceAttributes_t alignments[] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    uint64_t workspace = USABLE_BYTES;
    uint32_t alignment = 16;
    TRY_LT(cublasLtMatmulPreferenceInit_internal, limits, sizeof *limits);
    TRY_LT(cublasLtMatmulPreferenceSetAttribute, limits, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
           &workspace, sizeof workspace);
    for (size_t i = 0; i < GT_COUNT(alignments); i++)
        TRY_LT(cublasLtMatmulPreferenceSetAttribute, limits, alignments[i], &alignment,
               sizeof alignment);
    return GT_WHY_NONE;
}

static gt_why ask(void *handle, description *d, int rank, cublasLtMatmulAlgo_t *algorithm,
                  gt_error *error)
{
    cublasLtMatmulPreferenceOpaque_t limits;
    cublasLtMatmulHeuristicResult_t results[GT_GEMM_HEURISTICS];
    int count = 0;
    GT_TRY(state_limits(&limits, error));
    TRY_LT(cublasLtMatmulAlgoGetHeuristic, handle, &d->product, &d->b, &d->a, &d->d, &d->d, &limits,
           GT_GEMM_HEURISTICS, results, &count);
    if (count == 0)
        return gt_refuse(GT_WHY_INVALID, error, "cuBLASLt has no algorithm for this shape");
    *algorithm = results[(rank < count ? rank : count) - 1].algo;
    return GT_WHY_NONE;
}

gt_why gt_cublaslt_choose(const gt_gemm_shape *shape, int rank, gt_cublaslt_choice *choice,
                          gt_error *error)
{
    if (!gt_cublaslt_present(error))
        return GT_WHY_INVALID;
    description d;
    cublasLtMatmulAlgo_t algorithm;
    GT_TRY(find_handle(&choice->handle, error));
    GT_TRY(describe(shape, &d, error));
    GT_TRY(ask(choice->handle, &d, rank, &algorithm, error));
    memcpy(choice->algorithm, &algorithm, sizeof algorithm);
    return GT_WHY_NONE;
}

gt_why gt_cublaslt_launch(const gt_gemm_shape *shape, const gt_cublaslt_choice *choice,
                          const gputune_gemm_add_args *args, void *workspace, CUstream stream,
                          gt_error *error)
{
    static const float float_one = 1;
    static const int32_t integer_one = 1;
    const void *one = shape->dtype == GT_GEMM_INT8 ? (const void *)&integer_one : &float_one;
    description d;
    cublasLtMatmulAlgo_t algorithm;
    cublasLtMatmulHeuristicResult_t needs;
    memcpy(&algorithm, choice->algorithm, sizeof algorithm);
    GT_TRY(describe(shape, &d, error));
    /* An algorithm that was chosen for one m need not accept another. */
    if (lt.cublasLtMatmulAlgoCheck(choice->handle, &d.product, &d.b, &d.a, &d.d, &d.d, &algorithm,
                                   &needs) != CUBLAS_STATUS_SUCCESS ||
        needs.workspaceSize > USABLE_BYTES)
        GT_TRY(ask(choice->handle, &d, 1, &algorithm, error));
    char *aligned = (char *)workspace + -(uintptr_t)workspace % ALIGNMENT;
    TRY_LT(cublasLtMatmul, choice->handle, &d.product, one, args->b, &d.b, args->a, &d.a, one,
           args->c, &d.d, args->d, &d.d, &algorithm, aligned, USABLE_BYTES, stream);
    return GT_WHY_NONE;
}
