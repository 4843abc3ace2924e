// The library's own state, and copies between the host and the device.
#include <stdlib.h>

#include <atomic>

#include "kernel.cuh"

static const kernel_entry *entries;
static int chosen_device;
static ib_fault *fault;
static const char *blas;

kernel_entry::kernel_entry(const char *its_name, ib_kernel its_kernel)
    : name(its_name), kernel(its_kernel), next(entries) {
    entries = this;
}

ib_kernel ib_find_kernel(const char *name) {
    for (const kernel_entry *entry = entries; entry; entry = entry->next)
        if (strcmp(entry->name, name) == 0) return entry->kernel;
    return nullptr;
}

void ib_start_gpu(int device, ib_fault *pinned, const char *cublas_path) {
    chosen_device = device, fault = pinned, blas = cublas_path ? strdup(cublas_path) : nullptr;
}

const char *blas_path() { return blas; }

ib_status checked(ib_context *context, cudaError_t error) {
    if (error == cudaSuccess) return IB_OK;
    cudaGetLastError(); // which forgets it, unless it has spoilt the device's state
    context->error_text = cudaGetErrorString(error);
    return IB_GPU_ERROR;
}

ib_status take_scratch(ib_context *context, void **memory, int64_t bytes) {
    int64_t start = context->gpu_scratch_used;
    context->fault_value = context->gpu_scratch_used = start + round_up(bytes, 256);
    if (context->gpu_scratch_used > context->gpu_scratch_bytes) return IB_OUT_OF_MEMORY;
    *memory = context->gpu_scratch + start;
    return IB_OK;
}

reporter reporter_for(ib_context *context) {
    static std::atomic<int64_t> tickets;
    if (!context->ticket) context->ticket = ++tickets;
    return {fault, context->ticket};
}

int run_body(kernel_body *body, ib_context *context, const ib_plan *plan, void *const *operands) {
    if (!context->has_gpu) TRY(checked(context, cudaSetDevice(chosen_device))); // a choice for each thread
    context->has_gpu = 1;
    context->gpu_scratch_used = context->ticket = 0;
    TRY(body(context, plan, operands));
    return context->ticket ? IB_MAY_FAULT : IB_OK;
}

// Operands of both: source, target. Attribute: the bytes to copy.
// The source may change once this returns. The driver has taken its copy of ordinary host memory by then, but
// reads later what another library has pinned.
KERNEL(upload) {
    if (!plan->attributes[0]) return IB_OK;
    cudaPointerAttributes source;
    TRY(checked(context, cudaPointerGetAttributes(&source, operands[0])));
    TRY(checked(context, cudaMemcpyAsync(operands[1], operands[0], plan->attributes[0],
                                         cudaMemcpyHostToDevice, stream_of(context))));
    if (source.type == cudaMemoryTypeUnregistered) return IB_OK;
    return checked(context, cudaStreamSynchronize(stream_of(context)));
}

// The one kernel that always waits.
KERNEL(download) {
    if (plan->attributes[0])
        TRY(checked(context, cudaMemcpyAsync(operands[1], operands[0], plan->attributes[0],
                                             cudaMemcpyDeviceToHost, stream_of(context))));
    return checked(context, cudaStreamSynchronize(stream_of(context)));
}
