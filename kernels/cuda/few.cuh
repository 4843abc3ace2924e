// A few neighbouring elements, which one thread moves together and computes on in their working type.
#pragma once
#include <type_traits>

#include "operands.cuh"

#define UNROLLED _Pragma("unroll")

// Halves are stored narrow and computed on in float32.
template <class T> using working = std::conditional_t<sizeof(T) == 2, float, T>;
template <class T> constexpr int FEW = 16 / sizeof(working<T>);
template <class T> using few = pack<T, FEW<T>>;

#define FOR_FEW(i)                                                                                           \
    UNROLLED                                                                                                 \
    for (int i = 0; i < FEW<real>; i++)

template <class T> DEVICE working<T> widened(T x) {
    if constexpr (std::is_same_v<T, __half>)
        return __half2float(x);
    else if constexpr (std::is_same_v<T, __nv_bfloat16>)
        return __bfloat162float(x);
    else
        return x;
}

template <class T> DEVICE T narrowed(working<T> x) {
    if constexpr (std::is_same_v<T, __half>)
        return __float2half_rn(x);
    else if constexpr (std::is_same_v<T, __nv_bfloat16>)
        return __float2bfloat16_rn(x);
    else
        return x;
}

// Whether these arrays of T, cut into runs of `length`, can be moved a whole pack at a time.
template <class T, class... Pointers> static inline bool can_pack(int64_t length, Pointers... arrays) {
    return length % FEW<T> == 0 && (is_aligned(arrays, sizeof(few<T>)) && ...);
}

// These touch only the first `count` elements' memory. The rest read as zero.
template <class T> DEVICE few<T> load_few(const T *from, int count, bool is_packed) {
    if (is_packed && count >= FEW<T>) return *(const few<T> *)from;
    few<T> found = {};
    UNROLLED
    for (int i = 0; i < FEW<T>; i++)
        if (i < count) found.at[i] = from[i];
    return found;
}

// Loads from each `address(n)` with no branch between, so that the loads are all in flight together. `count`
// is at least 1, and whole packs if they are packed. The last element repeats to fill a pack.
template <class T, int several, class Address>
DEVICE void load_several(few<T> (&found)[several], int count, bool is_packed, Address address) {
    if (is_packed) {
        UNROLLED
        for (int n = 0; n < several; n++) found[n] = *(const few<T> *)address(n);
        return;
    }
    UNROLLED
    for (int n = 0; n < several; n++) {
        UNROLLED
        for (int i = 0; i < FEW<T>; i++) found[n].at[i] = address(n)[i < count ? i : count - 1];
    }
}

template <class T> DEVICE void store_few(T *to, const few<T> &values, int count, bool is_packed) {
    if (is_packed && count >= FEW<T>) {
        *(few<T> *)to = values;
        return;
    }
    UNROLLED
    for (int i = 0; i < FEW<T>; i++)
        if (i < count) to[i] = values.at[i];
}

// A Python float. Knowing its dtype makes far less code than `scalar::as`.
DEVICE double number(const scalar &given) {
    return given.on_device ? *(const double *)given.on_device : __longlong_as_double((long long)given.bits);
}

// Like FLOATING_KERNEL, for the halves too. `T` is the type in memory.
#define ANY_FLOAT_KERNEL(name)                                                                               \
    template <class T> KERNEL_SIGNATURE(name##_body);                                                        \
    REGISTER(name##_float16, name##_body<__half>)                                                            \
    REGISTER(name##_bfloat16, name##_body<__nv_bfloat16>)                                                    \
    REGISTER(name##_float32, name##_body<float>)                                                             \
    REGISTER(name##_float64, name##_body<double>)                                                            \
    template <class T> KERNEL_SIGNATURE(name##_body)
