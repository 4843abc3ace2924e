// Elementwise ops. See cpu/elementwise.c for the plan.
//
// A frequent op has a kernel to itself for the usual case: operands of one floating dtype that lie flat or in
// rows, and Python's numbers. All else runs as a chain of one link.
#include "formulas.cuh"

namespace {
struct plain_input {
    const void *data;  // NULL for a number
    uint32_t row_size; // in packs, or 0 where they lie flat
    int64_t row_step;
    scalar number;

    __device__ float as_number() const {
        uint64_t bits = number.on_device ? *(const uint64_t *)number.on_device : number.bits;
        return number.dtype == IB_INT64 ? (float)(int64_t)bits : (float)__longlong_as_double((long long)bits);
    }

    // As bare words: to take them apart here would make the next input's load wait for this one.
    __device__ pack<uint32_t> load(int64_t i) const {
        if (row_size) i = (uint32_t)i / row_size * row_step + (uint32_t)i % row_size;
        return data ? ((const pack<uint32_t> *)data)[i] : pack<uint32_t>{};
    }

    template <class Stored, int width = 16 / sizeof(Stored)>
    __device__ pack<float, width> values(pack<uint32_t> loaded, float its_number) const {
        if (!data) return pack_of<float, width>(its_number);
        pack<Stored> stored;
        memcpy((void *)&stored, &loaded, sizeof stored);
        return widened<float>(stored);
    }
};

// No frequent op has more than two inputs.
struct plain_call {
    plain_input a, b;
    void *out;
    int64_t packs;
};

template <int op, class Stored> __global__ void map_packs(const __grid_constant__ plain_call call) {
    float number_a = call.a.data ? 0 : call.a.as_number(), number_b = call.b.data ? 0 : call.b.as_number();
    FOR_EACH_THREAD (i, call.packs) {
        pack<uint32_t> first = call.a.load(i), second = call.b.load(i);
        auto a = call.a.values<Stored>(first, number_a), b = call.b.values<Stored>(second, number_b);
        pack<Stored> results;
#pragma unroll
        for (unsigned k = 0; k < sizeof results / sizeof(Stored); k++)
            results.at[k] = narrowed<Stored>(formula<op>::of(a.at[k], b.at[k], 0.f, 0.f));
        ((pack<Stored> *)call.out)[i] = results;
    }
}

bool is_plain(const ib_plan *plan, void *const *operands, plain_call *call) {
    int64_t inputs = plan->layout_count - 1;
    const ib_layout *out = &plan->layouts[inputs];
    int width = (int)(16 / dtype_size(out->dtype));
    if (working_type((ib_dtype)plan->attributes[0]) != IB_FLOAT32 || working_type(out->dtype) != IB_FLOAT32 ||
        inputs > 2 || !is_flat(out) || out->shape[0] % width || !is_aligned(operands[inputs]))
        return false;
    call->out = operands[inputs], call->packs = out->shape[0] / width;
    for (int64_t i = 0; i < inputs; i++) {
        const ib_layout *layout = &plan->layouts[i];
        plain_input &input = i ? call->b : call->a;
        if (layout->rank == 1 && layout->strides[0] == 0 && dtype_size(layout->dtype) == 8) {
            input.number = scalar_at(plan, operands, i, layout->dtype);
            continue;
        }
        if (layout->dtype != out->dtype || grain_of(operands[i], layout, width) != PACKED) return false;
        input.data = operands[i];
        if (layout->rank == 1) continue;
        if (layout->rank > 2 || call->packs > UINT32_MAX) return false;
        input.row_size = (uint32_t)(layout->shape[1] / width), input.row_step = layout->strides[0] / width;
    }
    return true;
}

constexpr bool is_frequent(int op) { return FREQUENT_OPS(IS_THE_OP) false; }

template <op_number op> ib_status map(ib_context *context, const ib_plan *plan, void *const *operands) {
    if constexpr (is_frequent(op)) {
        if (plain_call call = {}; is_plain(plan, operands, &call)) {
            ib_dtype dtype = plan->layouts[plan->layout_count - 1].dtype;
            auto kernel = dtype == IB_FLOAT32   ? map_packs<op, float>
                          : dtype == IB_FLOAT16 ? map_packs<op, __half>
                                                : map_packs<op, __nv_bfloat16>;
            return launch(context, kernel, thread_each(call.packs), call);
        }
    }
    return run_as_chain(context, plan, operands, op, formula<op>::is_division);
}
} // namespace

#define OP(name, ...) REGISTER(name, map<OP_##name>)
#include "shared/elementwise_ops.h"
