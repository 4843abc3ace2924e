// The little of cuBLAS that we call, declared here so that the build needs no cuBLAS. The values and
// signatures are those of cublas_api.h and library_types.h.
#pragma once
#include <cuda_runtime.h>

namespace blas {
typedef struct opaque *handle;

enum status { SUCCESS = 0, INVALID_VALUE = 7, ARCH_MISMATCH = 8, NOT_SUPPORTED = 15 };
enum operation { AS_IT_IS = 0, TRANSPOSED = 1 };
enum data_type { R_32F = 0, R_64F = 1, R_16F = 2, R_16BF = 14 };
enum compute_type { COMPUTE_32F = 68, COMPUTE_64F = 70, COMPUTE_32F_FAST_TF32 = 77 };
enum { GEMM_DEFAULT = -1, DISALLOW_REDUCED_PRECISION_REDUCTION = 16 };

// Each returns a status. Only their types are used: the functions themselves come from dlsym.
extern "C" {
int cublasCreate_v2(handle *made);
int cublasSetMathMode(handle blas, int mode);
int cublasSetStream_v2(handle blas, cudaStream_t stream);
int cublasSetWorkspace_v2(handle blas, void *workspace, size_t bytes);
int cublasGemmEx(handle blas, operation on_a, operation on_b, int m, int n, int k, const void *alpha,
                 const void *a, data_type a_type, int lda, const void *b, data_type b_type, int ldb,
                 const void *beta, void *c, data_type c_type, int ldc, compute_type compute, int algorithm);
int cublasGemmStridedBatchedEx(handle blas, operation on_a, operation on_b, int m, int n, int k,
                               const void *alpha, const void *a, data_type a_type, int lda, long long a_step,
                               const void *b, data_type b_type, int ldb, long long b_step, const void *beta,
                               void *c, data_type c_type, int ldc, long long c_step, int count,
                               compute_type compute, int algorithm);
const char *cublasGetStatusString(int status);
}
} // namespace blas
