// Stands in for cuBLAS, and refuses what its documentation forbids. It shares no declaration with the
// kernels, so that a wrong constant or a misplaced argument there shows here.
#include <vector>

#include "cuda_bf16.h"
#include "cuda_fp16.h"
#include "cuda_runtime.h"

enum { SUCCESS = 0, NOT_INITIALIZED = 1, INVALID_VALUE = 7, EXECUTION_FAILED = 13, NOT_SUPPORTED = 15 };
enum { R_32F = 0, R_64F = 1, R_16F = 2, R_16BF = 14 };
enum { COMPUTE_32F = 68, COMPUTE_64F = 70, COMPUTE_32F_FAST_TF32 = 77 };

struct blas_handle {
    cudaStream_t stream;
    char *workspace;
    size_t workspace_bytes;
};

static int64_t products;
static int forced_status;

static int size_of(int type) { return type == R_64F ? 8 : type == R_32F ? 4 : 2; }

static double load(const void *data, int type, int64_t at) {
    return type == R_64F   ? ((const double *)data)[at]
           : type == R_32F ? ((const float *)data)[at]
           : type == R_16F ? __half2float(((const __half *)data)[at])
                           : __bfloat162float(((const __nv_bfloat16 *)data)[at]);
}

static void store(void *data, int type, int64_t at, double value) {
    if (type == R_64F) ((double *)data)[at] = value;
    if (type == R_32F) ((float *)data)[at] = (float)value;
    if (type == R_16F) ((__half *)data)[at] = __float2half_rn((float)value);
    if (type == R_16BF) ((__nv_bfloat16 *)data)[at] = __float2bfloat16_rn((float)value);
}

// Each line's whole depth, side by side. TF32 keeps 10 bits of mantissa.
static std::vector<double> lines_of(const void *data, int type, int64_t start, int lines, int64_t line_step,
                                    int depth, int64_t depth_step, bool as_tf32) {
    std::vector<double> found;
    for (int line = 0; line < lines; line++)
        for (int k = 0; k < depth; k++) {
            double value = load(data, type, start + line * line_step + k * depth_step);
            found.push_back(as_tf32 ? __uint_as_float(__float_as_uint((float)value) & ~0x1fffu) : value);
        }
    return found;
}

static bool is_device_array(const void *data, int type) {
    return emulator::is_device_memory(data) && (uintptr_t)data % size_of(type) == 0;
}

#pragma GCC visibility push(default)
extern "C" {
int64_t emulated_blas_products() { return products; }
void emulated_blas_answer(int status) { forced_status = status; }

const char *cublasGetStatusString(int status) {
    return status == INVALID_VALUE ? "an unsupported value or parameter was passed to the function"
                                   : "the function failed to launch on the GPU";
}

int cublasCreate_v2(blas_handle **made) { return *made = new blas_handle(), SUCCESS; }
int cublasSetMathMode(blas_handle *, int mode) { return mode == 0 || mode == 16 ? SUCCESS : INVALID_VALUE; }
int cublasSetStream_v2(blas_handle *handle, cudaStream_t stream) {
    return *handle = {stream, nullptr, 0}, SUCCESS;
}

int cublasSetWorkspace_v2(blas_handle *handle, char *workspace, size_t bytes) {
    if ((uintptr_t)workspace % 256 || !emulator::is_device_memory(workspace)) return INVALID_VALUE;
    handle->workspace = workspace, handle->workspace_bytes = bytes;
    return SUCCESS;
}

int cublasGemmStridedBatchedEx(blas_handle *handle, int transa, int transb, int m, int n, int k,
                               const void *alpha, const void *a, int type, int lda, long long stride_a,
                               const void *b, int b_type, int ldb, long long stride_b, const void *beta,
                               void *c, int c_type, int ldc, long long stride_c, int count, int compute,
                               int algorithm) {
    if (!handle) return NOT_INITIALIZED;
    if (forced_status) return forced_status;
    if (m < 0 || n < 0 || k < 0 || count < 0 || (transa | transb) & ~1 || algorithm != -1)
        return INVALID_VALUE;
    if (lda < std::max(1, transa ? k : m) || ldb < std::max(1, transb ? n : k) || ldc < std::max(1, m))
        return INVALID_VALUE;
    if (count > 1 && stride_c < (long long)ldc * (n - 1) + m) return INVALID_VALUE; // results may not overlap
    bool is_known = compute == COMPUTE_64F   ? type == R_64F
                    : compute == COMPUTE_32F ? type == R_32F || type == R_16F || type == R_16BF
                                             : compute == COMPUTE_32F_FAST_TF32 && type == R_32F;
    if (!is_known || b_type != type || c_type != type) return NOT_SUPPORTED;
    if (!is_device_array(a, type) || !is_device_array(b, type) || !is_device_array(c, type))
        return EXECUTION_FAILED;
    if (handle->workspace_bytes < 16 << 10) return EXECUTION_FAILED; // the real one might allocate in a graph
    int scalar_type = compute == COMPUTE_64F ? R_64F : R_32F;
    double times = load(alpha, scalar_type, 0), kept = load(beta, scalar_type, 0);
    bool as_tf32 = compute == COMPUTE_32F_FAST_TF32;
    products++;
    auto work = [=, workspace = handle->workspace, bytes = handle->workspace_bytes] {
        workspace[0] = workspace[bytes - 1] = -1;
        for (int64_t i = 0; i < count; i++) {
            auto rows = lines_of(a, type, i * stride_a, m, transa ? lda : 1, k, transa ? 1 : lda, as_tf32);
            auto columns = lines_of(b, type, i * stride_b, n, transb ? 1 : ldb, k, transb ? ldb : 1, as_tf32);
            for (int64_t column = 0; column < n; column++)
                for (int64_t row = 0; row < m; row++) {
                    double sum = 0;
                    for (int d = 0; d < k; d++) sum += rows[row * k + d] * columns[column * k + d];
                    int64_t at = i * stride_c + column * ldc + row;
                    store(c, type, at, times * sum + (kept ? kept * load(c, type, at) : 0));
                }
        }
    };
    return emulator::enqueue(handle->stream, work) ? EXECUTION_FAILED : SUCCESS;
}

int cublasGemmEx(blas_handle *handle, int transa, int transb, int m, int n, int k, const void *alpha,
                 const void *a, int a_type, int lda, const void *b, int b_type, int ldb, const void *beta,
                 void *c, int c_type, int ldc, int compute, int algorithm) {
    return cublasGemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, a, a_type, lda, 0, b, b_type,
                                      ldb, 0, beta, c, c_type, ldc, 0, 1, compute, algorithm);
}

// For the stand-in for cuDNN: work that is written in Python, and runs in its turn.
int emulated_enqueue(cudaStream_t stream, void (*work)(int64_t), int64_t which) {
    return emulator::enqueue(stream, [=] { work(which); });
}
}
#pragma GCC visibility pop
