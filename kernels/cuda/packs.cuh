// Reads and writes a few neighbouring elements of an operand at a time: in one instruction where they lie
// side by side, and otherwise with all their loads under way together.
#pragma once
#include <type_traits>

#include "operands.cuh"

enum { PACK = 4 };

// A bool in memory, where any byte but 0 is true.
struct flag {
    uint8_t byte;
};

// From an element as it is stored to float, double or int64_t, and back.
template <class T, class Stored> DEVICE T widened(Stored x) {
    if constexpr (std::is_same_v<Stored, flag>)
        return x.byte != 0;
    else if constexpr (std::is_same_v<Stored, __half>)
        return from_float<T>(__half2float(x));
    else if constexpr (std::is_same_v<Stored, __nv_bfloat16>)
        return from_float<T>(__bfloat162float(x));
    else if constexpr (std::is_floating_point_v<Stored>)
        return from_float<T>(x);
    else
        return (T)x;
}

template <class T, class Stored, int width> DEVICE pack<T, width> widened(pack<Stored, width> stored) {
    pack<T, width> values;
#pragma unroll
    for (int k = 0; k < width; k++) values.at[k] = widened<T>(stored.at[k]);
    return values;
}

template <class Stored, class T> DEVICE Stored narrowed(T x) {
    if constexpr (std::is_same_v<Stored, flag>)
        return {x != 0};
    else if constexpr (std::is_same_v<Stored, __half>)
        return __float2half_rn((float)x);
    else if constexpr (std::is_same_v<Stored, __nv_bfloat16>)
        return __float2bfloat16_rn((float)x);
    else if constexpr (std::is_floating_point_v<Stored>)
        return (Stored)x;
    else
        return (Stored)whole(x);
}

// Calls `visit` with `data` as a pointer to its elements.
template <class Visit> DEVICE void as_stored(void *data, ib_dtype dtype, Visit visit) {
    // clang-format off
    switch (dtype) {
    case IB_BOOL: return visit((flag *)data);
    case IB_UINT8: return visit((uint8_t *)data);
    case IB_INT8: return visit((int8_t *)data);
    case IB_INT16: return visit((int16_t *)data);
    case IB_INT32: return visit((int32_t *)data);
    case IB_INT64: return visit((int64_t *)data);
    case IB_FLOAT16: return visit((__half *)data);
    case IB_BFLOAT16: return visit((__nv_bfloat16 *)data);
    case IB_FLOAT32: return visit((float *)data);
    default: return visit((double *)data);
    }
    // clang-format on
}

// Of float, double or int64_t.
template <class T>
constexpr ib_dtype dtype_of = std::is_integral_v<T> ? IB_INT64
                              : sizeof(T) == 4      ? IB_FLOAT32
                                                    : IB_FLOAT64;

// Calls `visit` with a zero of the type in which arithmetic on a dtype is done.
template <class Visit> ib_status with_working_type(ib_dtype dtype, Visit visit) {
    return dtype <= IB_INT64 ? visit(int64_t{}) : dtype == IB_FLOAT64 ? visit(double{}) : visit(float{});
}

// Elements that are only moved pass for integers of their size, which keeps every bit of a NaN.
static inline ib_dtype integer_like(ib_dtype dtype) {
    int64_t size = dtype_size(dtype);
    return size == 1 ? IB_UINT8 : size == 2 ? IB_INT16 : size == 4 ? IB_INT32 : IB_INT64;
}

// How the elements of a pack lie, if its position is a multiple of its width.
enum grain : uint8_t { SCATTERED, PACKED, REPEATED };

static inline grain grain_of(const void *data, const ib_layout *layout, int width = PACK) {
    int last = layout->rank - 1;
    if (last < 0) return REPEATED;
    if (layout->strides[last] > 1 || (last && layout->shape[last] % width)) return SCATTERED;
    if (layout->strides[last] == 0) return REPEATED;
    for (int d = 0; d < last; d++)
        if (layout->strides[d] % width) return SCATTERED;
    return is_aligned(data, width * dtype_size(layout->dtype)) ? PACKED : SCATTERED;
}

// The offsets of a pack's elements. One that is cut short repeats its last.
template <int width> struct spots {
    int64_t at[width];
    bool is_packed; // and then only the first offset counts
};

// `left` counts the elements from `position` to the end.
template <int width, class Walk>
DEVICE spots<width> spots_of(const Walk &along, grain lie, int64_t position, int64_t left) {
    if (position & (width - 1)) lie = SCATTERED;
    spots<width> found;
    found.at[0] = along.offset(position);
    found.is_packed = lie == PACKED && left >= width;
#pragma unroll
    for (int k = 1; k < width; k++) found.at[k] = found.at[0];
    if (found.is_packed || lie == REPEATED) return found;
#pragma unroll
    for (int k = 1; k < width; k++) found.at[k] = k < left ? along.offset(position + k) : found.at[k - 1];
    return found;
}

template <class T, int width, class Stored>
DEVICE pack<T, width> read_pack(const Stored *data, const spots<width> &where) {
    pack<Stored, width> stored;
    if (where.is_packed) {
        stored = *(const pack<Stored, width> *)(data + where.at[0]);
    } else {
#pragma unroll
        for (int k = 0; k < width; k++) stored.at[k] = data[where.at[k]];
    }
    return widened<T>(stored);
}

template <class T, int width, class Stored>
DEVICE void write_pack(Stored *data, const spots<width> &where, const pack<T, width> &values) {
    pack<Stored, width> stored;
#pragma unroll
    for (int k = 0; k < width; k++) stored.at[k] = narrowed<Stored>(values.at[k]);
    if (where.is_packed) {
        *(pack<Stored, width> *)(data + where.at[0]) = stored;
    } else { // backwards, so that an element is written after those that only repeat its offset
#pragma unroll
        for (int k = width - 1; k >= 0; k--) data[where.at[k]] = stored.at[k];
    }
}

template <class T, int width> DEVICE pack<T, width> pack_of(T value) {
    pack<T, width> values;
#pragma unroll
    for (int k = 0; k < width; k++) values.at[k] = value;
    return values;
}

// The elements of any dtype, or with no `data` one value from the host.
template <class T, int width>
DEVICE pack<T, width> read_pack(void *data, const scalar &value, const spots<width> &where) {
    if (!data) return pack_of<T, width>(scalar{nullptr, value.bits, value.dtype}.as<T>());
    pack<T, width> values;
    as_stored(data, value.dtype, [&](auto *stored) { values = read_pack<T>(stored, where); });
    return values;
}

template <class T, int width>
DEVICE void write_pack(void *data, ib_dtype dtype, const spots<width> &where, const pack<T, width> &values) {
    as_stored(data, dtype, [&](auto *stored) { write_pack(stored, where, values); });
}

// A stream that goes a pack at a time.
struct pack_stream {
    stream elements;
    grain lie;

    template <class T> __device__ pack<T, PACK> read(int64_t position, int64_t left) const {
        return read_pack<T>(elements.data, elements.value, spots_of<PACK>(elements.at, lie, position, left));
    }
    template <class T> __device__ void write(int64_t position, int64_t left, pack<T, PACK> values) const {
        write_pack(elements.data, elements.value.dtype, spots_of<PACK>(elements.at, lie, position, left),
                   values);
    }
};

static inline pack_stream in_packs(const stream &elements, const ib_layout *layout) {
    return {elements, grain_of(elements.data, layout)};
}

static inline pack_stream packs_at(const ib_plan *plan, void *const *operands, int64_t operand,
                                   const ib_layout *layout) {
    return in_packs(stream_at(plan, operands, operand, layout), layout);
}

// Of elements that lie end to end in the device's memory.
static inline pack_stream flat_packs(void *data, ib_dtype dtype, int64_t count) {
    const int64_t stride = 1;
    ib_layout layout = {dtype, 1, &count, &stride};
    return in_packs({data, {data, 0, dtype}, walk_of(&layout)}, &layout);
}

// For a plan that is more than a launch's parameters can hold.
static inline ib_status refuse(ib_context *context, const char *why) {
    context->error_text = why;
    return IB_GPU_ERROR;
}
