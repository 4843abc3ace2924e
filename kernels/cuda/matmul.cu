// Matrix products through cuBLAS. See cpu/typed/matmul.c for the plan.
//
// cuBLAS is column-major, so it is asked for the transpose: outᵀ = rightᵀ × leftᵀ.
#include <dlfcn.h>

#include <mutex>

#include "blas.h"
#include "product.cuh"

static const int *allows_tf32;

// Operand: an int on the host, which Python keeps up to date.
KERNEL(follow_tf32_setting) {
    allows_tf32 = (const int *)operands[0];
    return IB_OK;
}

// Threads take turns with one handle, as they share one stream. An eager call has always made it before
// any capture, during which that would not be allowed.
struct blas_library {
    void *file = blas_path() ? dlopen(blas_path(), RTLD_NOW) : nullptr;
    bool is_whole = file;

    template <class Function> Function *find(const char *name) {
        void *found = file ? dlsym(file, name) : nullptr;
        is_whole = is_whole && found;
        return (Function *)found;
    }

#define FOUND(name) decltype(blas::name) *name = find<decltype(blas::name)>(#name)
    FOUND(cublasCreate_v2);
    FOUND(cublasSetMathMode);
    FOUND(cublasSetStream_v2);
    FOUND(cublasSetWorkspace_v2);
    FOUND(cublasGemmEx);
    FOUND(cublasGemmStridedBatchedEx);
    FOUND(cublasGetStatusString);

    std::mutex turn;
    blas::handle handle = nullptr;
    cudaStream_t stream = nullptr;

    // With no workspace of ours, cuBLAS would allocate its own inside each graph.
    int prepare(cudaStream_t wanted, void *workspace, size_t bytes) {
        if (!handle) {
            blas::handle made;
            if (int status = cublasCreate_v2(&made)) return status;
            if (int status = cublasSetMathMode(made, blas::DISALLOW_REDUCED_PRECISION_REDUCTION))
                return status;
            handle = made;
        }
        if (int status = wanted == stream ? 0 : cublasSetStream_v2(handle, wanted)) return status;
        stream = wanted;
        return cublasSetWorkspace_v2(handle, workspace, bytes); // after the stream, which resets it
    }
};

// How cuBLAS reads a matrix of `down` × `across`. `leading` is 0 if it can't.
struct reading {
    blas::operation operation;
    int leading;
};

static reading reading_of(int64_t down, int64_t down_step, int64_t across, int64_t across_step) {
    auto leading = [](int64_t run, int64_t run_step, int64_t runs, int64_t apart) {
        if (runs == 1) apart = run;
        return (run == 1 || run_step == 1) && apart >= run && apart <= INT32_MAX ? (int)apart : 0;
    };
    if (int found = leading(down, down_step, across, across_step)) return {blas::AS_IT_IS, found};
    return {blas::TRANSPOSED, leading(across, across_step, down, down_step)};
}

static int64_t offset_of(const walk &along, int64_t position) {
    int64_t found = 0;
    for (int d = 0; d < along.rank; position /= along.shape[d++])
        found += position % along.shape[d] * along.strides[d];
    return found;
}

// One call takes matrices at even steps, so it is given the batch's longest dimension, and the rest loop.
static int call_blas(blas_library &library, const product &job, reading a, reading b) {
    const walk &lefts = job.left.matrices, &rights = job.right.matrices;
    int longest = 0;
    int64_t apart = 1;
    for (int d = 1; d < lefts.rank; d++)
        if (lefts.shape[d] > lefts.shape[longest]) longest = d;
    for (int d = 0; d < longest; d++) apart *= lefts.shape[d];
    int count = (int)lefts.shape[longest], m = (int)job.columns, n = (int)job.rows, k = (int)job.depth;
    int ldc = (int)job.out_rows.steps[0].offset;

    static const float floats[] = {0, 1};
    static const double doubles[] = {0, 1};
    bool is_double = job.dtype == IB_FLOAT64, adds = job.bias || job.accumulates;
    const void *alpha = is_double ? (const void *)&doubles[1] : &floats[1];
    const void *beta = is_double ? (const void *)&doubles[adds] : &floats[adds];
    blas::data_type type = is_double                  ? blas::R_64F
                           : job.dtype == IB_FLOAT16  ? blas::R_16F
                           : job.dtype == IB_BFLOAT16 ? blas::R_16BF
                                                      : blas::R_32F;
    blas::compute_type compute = is_double                             ? blas::COMPUTE_64F
                                 : type == blas::R_32F && *allows_tf32 ? blas::COMPUTE_32F_FAST_TF32
                                                                       : blas::COMPUTE_32F;
    if (job.matrices == 1)
        return library.cublasGemmEx(library.handle, a.operation, b.operation, m, n, k, alpha, job.right.data,
                                    type, a.leading, job.left.data, type, b.leading, beta, job.out, type, ldc,
                                    compute, blas::GEMM_DEFAULT);
    for (int64_t call = 0; call < job.matrices / count; call++) {
        int64_t first = call / apart * apart * count + call % apart;
        if (int status = library.cublasGemmStridedBatchedEx(
                library.handle, a.operation, b.operation, m, n, k, alpha,
                advanced(job.right.data, job.dtype, offset_of(rights, first)), type, a.leading,
                rights.strides[longest], advanced(job.left.data, job.dtype, offset_of(lefts, first)), type,
                b.leading, lefts.strides[longest], beta,
                advanced(job.out, job.dtype, first * job.out_matrix_step), type, ldc,
                apart * job.out_matrix_step, count, compute, blas::GEMM_DEFAULT))
            return status;
    }
    return blas::SUCCESS;
}

static int64_t step_of(const axis &plain) { return plain.steps[0].offset; }

ib_status multiply_matrices(ib_context *context, const product &job) {
    static blas_library library;
    reading a = reading_of(job.columns, step_of(job.right.lines), job.depth, step_of(job.right.depths));
    reading b = reading_of(job.depth, step_of(job.left.depths), job.rows, step_of(job.left.lines));
    int64_t largest = larger(larger(job.matrices, job.rows), larger(step_of(job.out_rows), job.depth));
    if (!library.is_whole || job.dtype == IB_INT64 || !job.depth || !a.leading || !b.leading ||
        largest > INT32_MAX)
        return multiply_by_tiles(context, job);

    // NVIDIA recommends 32 MiB from Hopper on, and 4 MiB before, which holds any split of a small output.
    int64_t bytes = job.matrices * job.rows * job.columns > 128 * 128 ? 32 << 20 : 4 << 20;
    int64_t used = context->gpu_scratch_used;
    char *workspace;
    TRY(scratch(context, &workspace, bytes));
    context->gpu_scratch_used = used;
    if (job.bias)
        TRY(spread_bias(context, job.dtype, job.out, job.bias, job.matrices * job.rows, job.columns, false));
    std::lock_guard<std::mutex> lock(library.turn);
    int status = library.prepare(stream_of(context), workspace, bytes);
    if (!status) status = call_blas(library, job, a, b);
    // As for bfloat16 before Ampere.
    if (status == blas::NOT_SUPPORTED || status == blas::ARCH_MISMATCH)
        return multiply_by_tiles(context, job);
    if (!status) return IB_OK;
    context->error_text = library.cublasGetStatusString(status);
    return IB_GPU_ERROR;
}

// Neighbouring dimensions of the batch become one wherever both sides' strides allow.
static void read_batch(product &job, const ib_layout *left, const ib_layout *right) {
    walk &lefts = job.left.matrices, &rights = job.right.matrices;
    for (int d = left->rank - 3; d >= 0; d--) {
        int64_t size = left->shape[d];
        int last = lefts.rank - 1;
        if (size == 1) continue;
        bool continues = left->strides[d] == lefts.shape[last] * lefts.strides[last] &&
                         right->strides[d] == rights.shape[last] * rights.strides[last];
        if (!continues) {
            if (job.matrices > 1) last = lefts.rank++;
            lefts.shape[last] = 1;
            lefts.strides[last] = left->strides[d], rights.strides[last] = right->strides[d];
        }
        rights.shape[last] = lefts.shape[last] *= size;
        rights.rank = lefts.rank;
        job.matrices *= size;
    }
}

PRODUCT_KERNEL(matmul) {
    const ib_layout *left = &plan->layouts[0], *right = &plan->layouts[1];
    int last = left->rank - 1;
    product job;
    job.dtype = left->dtype;
    job.rows = left->shape[last - 1], job.depth = left->shape[last], job.columns = right->shape[last];
    job.left = {operands[0], plain_axis(left->strides[last - 1]), plain_axis(left->strides[last])};
    job.right = {operands[1], plain_axis(right->strides[last]), plain_axis(right->strides[last - 1])};
    job.bias = operands[2], job.out = operands[3];
    job.out_rows = plain_axis(job.columns), job.out_matrix_step = job.rows * job.columns;
    read_batch(job, left, right);
    return multiply_matrices(context, job);
}

REGISTER(matmul_int64, matmul_body)
