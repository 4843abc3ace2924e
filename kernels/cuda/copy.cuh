#pragma once
#include "packs.cuh"

// Copies between two layouts of as many elements, converting the dtype.
ib_status copy_elements(ib_context *context, const stream &source, const ib_layout *from, void *target,
                        const ib_layout *to);

// Calls `visit` with a value of the plain type that has so many bytes, up to 16.
template <class Visit> ib_status with_unit(int64_t bytes, Visit visit) {
    return bytes == 16  ? visit(pack<uint32_t>{})
           : bytes == 8 ? visit(uint64_t{})
           : bytes == 4 ? visit(uint32_t{})
           : bytes == 2 ? visit(uint16_t{})
                        : visit(uint8_t{});
}

// The largest unit that divides each of some addresses and sizes, given their bits joined by `or`.
static inline int64_t common_unit(uint64_t joined) { return (int64_t)((joined | 16) & -(joined | 16)); }
