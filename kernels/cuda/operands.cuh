// Operands as the device sees them: elements of any dtype, along any strides, and numbers from the host.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "kernel.cuh"

// The type in which arithmetic on a dtype is done.
ANYWHERE ib_dtype working_type(ib_dtype dtype) {
    return dtype <= IB_INT64 ? IB_INT64 : dtype == IB_FLOAT64 ? IB_FLOAT64 : IB_FLOAT32;
}

// NaN and values out of range give the lowest integer, as on the CPU.
DEVICE int64_t whole(double x) { return fabs(x) < 0x1p63 ? (int64_t)x : INT64_MIN; }
DEVICE int64_t whole(float x) { return fabsf(x) < 0x1p63f ? (int64_t)x : INT64_MIN; }
DEVICE int64_t whole(int64_t x) { return x; }

// In these, T is float, double or int64_t.
template <class T, class Float> DEVICE T from_float(Float x) { return (T)0.5 ? (T)x : (T)whole(x); }

template <class T> DEVICE T load_as(const void *data, ib_dtype dtype, int64_t at) {
    switch (dtype) {
    case IB_BOOL:
        return ((const uint8_t *)data)[at] != 0;
    case IB_UINT8:
        return ((const uint8_t *)data)[at];
    case IB_INT8:
        return ((const int8_t *)data)[at];
    case IB_INT16:
        return ((const int16_t *)data)[at];
    case IB_INT32:
        return (T)((const int32_t *)data)[at];
    case IB_INT64:
        return (T)((const int64_t *)data)[at];
    case IB_FLOAT16:
        return from_float<T>(__half2float(((const __half *)data)[at]));
    case IB_BFLOAT16:
        return from_float<T>(__bfloat162float(((const __nv_bfloat16 *)data)[at]));
    case IB_FLOAT32:
        return from_float<T>(((const float *)data)[at]);
    default:
        return from_float<T>(((const double *)data)[at]);
    }
}

template <class T> DEVICE void store_as(void *data, ib_dtype dtype, int64_t at, T value) {
    switch (dtype) {
    case IB_BOOL:
        ((uint8_t *)data)[at] = value != 0;
        break;
    case IB_UINT8:
    case IB_INT8:
        ((uint8_t *)data)[at] = (uint8_t)whole(value);
        break;
    case IB_INT16:
        ((int16_t *)data)[at] = (int16_t)whole(value);
        break;
    case IB_INT32:
        ((int32_t *)data)[at] = (int32_t)whole(value);
        break;
    case IB_INT64:
        ((int64_t *)data)[at] = whole(value);
        break;
    case IB_FLOAT16:
        ((__half *)data)[at] = __float2half_rn((float)value);
        break;
    case IB_BFLOAT16:
        ((__nv_bfloat16 *)data)[at] = __float2bfloat16_rn((float)value);
        break;
    case IB_FLOAT32:
        ((float *)data)[at] = (float)value;
        break;
    default:
        ((double *)data)[at] = (double)value;
    }
}

// One value. From the host it travels with the launch; in a graph, it lies on the device like the rest.
struct scalar {
    const void *on_device;
    uint64_t bits;
    ib_dtype dtype;

    template <class T> __device__ T as() const {
        if (on_device) return load_as<T>(on_device, dtype, 0);
        uint32_t low = (uint32_t)bits;
        switch (dtype) {
        case IB_BOOL:
            return bits != 0;
        case IB_UINT8:
            return (uint8_t)low;
        case IB_INT8:
            return (int8_t)low;
        case IB_INT16:
            return (int16_t)low;
        case IB_INT32:
            return (T)(int32_t)low;
        case IB_INT64:
            return (T)(int64_t)bits;
        case IB_FLOAT16:
            return from_float<T>(__half2float(__ushort_as_half((uint16_t)low)));
        case IB_BFLOAT16:
            return from_float<T>(__uint_as_float(low << 16));
        case IB_FLOAT32:
            return from_float<T>(__uint_as_float(low));
        default:
            return from_float<T>(__longlong_as_double((long long)bits));
        }
    }
};

static inline bool is_on_host(const ib_plan *plan, int64_t operand) {
    return operand < 64 && plan->on_host >> operand & 1;
}

// A Python float arrives as one double. An absent operand reads as 0.
static inline scalar scalar_at(const ib_plan *plan, void *const *operands, int64_t operand,
                               ib_dtype dtype = IB_FLOAT64) {
    scalar found = {nullptr, 0, dtype};
    if (operands[operand] && is_on_host(plan, operand))
        memcpy(&found.bits, operands[operand], dtype_size(dtype));
    else
        found.on_device = operands[operand];
    return found;
}

// The offset of the element at a position in row-major order. The fastest dimension comes first.
DEVICE int64_t offset_along(const int64_t *shape, const int64_t *strides, int rank, bool is_small,
                            int64_t position) {
    int64_t found = 0;
#pragma unroll 1
    for (int d = 0; d < rank - 1; d++) {
        int64_t rest = is_small ? (uint32_t)position / (uint32_t)shape[d] : position / shape[d];
        found += (position - rest * shape[d]) * strides[d];
        position = rest;
    }
    return found + position * strides[rank - 1];
}

// A layout by value, with its fastest dimension first.
struct walk {
    int rank;
    bool is_small; // positions fit in 32 bits, whose division is several times as quick
    int64_t shape[IB_MAX_GPU_RANK], strides[IB_MAX_GPU_RANK];

    __device__ int64_t offset(int64_t position) const {
        return offset_along(shape, strides, rank, is_small, position);
    }
};

static inline walk walk_of(const ib_layout *layout) {
    walk found = {(int)larger(layout->rank, 1), element_count(layout) <= UINT32_MAX, {1}, {0}};
    for (int d = 0; d < layout->rank; d++) {
        found.shape[d] = layout->shape[layout->rank - 1 - d];
        found.strides[d] = layout->strides[layout->rank - 1 - d];
    }
    return found;
}

static inline bool is_flat(const ib_layout *layout) { return layout->rank == 1 && layout->strides[0] == 1; }

// An operand of any dtype and strides, seen as a flat run. Pass what holds one as `const __grid_constant__`,
// or each thread copies its walk to local memory.
struct stream {
    void *data; // NULL for one value from the host
    scalar value;
    walk at;

    template <class T> __device__ T read(int64_t position) const {
        return data ? load_as<T>(data, value.dtype, at.offset(position)) : value.as<T>();
    }
    template <class T> __device__ void write(int64_t position, T element) const {
        store_as(data, value.dtype, at.offset(position), element);
    }
};

static inline stream stream_at(const ib_plan *plan, void *const *operands, int64_t operand,
                               const ib_layout *layout) {
    void *data = is_on_host(plan, operand) ? nullptr : operands[operand];
    return {data, scalar_at(plan, operands, operand, layout->dtype), walk_of(layout)};
}

// Several elements that one instruction moves, if their address is a multiple of its size.
template <class T, int count = 16 / sizeof(T)> struct alignas(count * sizeof(T)) pack {
    T at[count];
};

static inline bool is_aligned(const void *data, int64_t bytes = 16) { return (uintptr_t)data % bytes == 0; }
