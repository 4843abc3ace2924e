// Several elementwise ops in one pass. See cpu/chain.h for the plan.
//
// One kernel interprets any chain. A thread takes a pack of elements through every link, and all threads
// take the same branches. Registers can't be chosen at run time, so the values lie in slots of shared memory.
#include <cuda_pipeline_primitives.h>

#include "formulas.cuh"

namespace {
enum { MAX_REGISTERS = 24, MOST_DIMENSIONS = 176 }; // of all the operands together
// A block's slots. A chain that keeps over 8 values at once runs in smaller blocks.
enum { SLOTS = 1024, CHAIN_THREADS = 128 };

struct chain_link {
    int64_t op, inputs[MAX_INPUTS], result;
};

struct chain_operand {
    void *data;
    scalar value;
    grain lie;
    uint8_t rank, first_dimension;
};

struct step {
    uint8_t op, inputs[MAX_INPUTS], result; // slots
    int8_t target;                          // the operand that the result goes to, or -1
};

// Operand i is read into slot i. The operands share a table of dimensions, to fit a launch's parameters.
struct program {
    int64_t count;
    int reads, length;
    reporter faults;
    chain_operand operands[MAX_REGISTERS];
    step steps[MAX_REGISTERS];
    int64_t shape[MOST_DIMENSIONS], strides[MOST_DIMENSIONS];
};

struct shared_walk {
    const program &whole;
    const chain_operand &operand;

    __device__ int64_t offset(int64_t position) const {
        return offset_along(whole.shape + operand.first_dimension, whole.strides + operand.first_dimension,
                            operand.rank, whole.count <= UINT32_MAX, position);
    }
};

// A chain of only these has an interpreter of its own for float. It unrolls them, and needs fewer registers
// than the special functions do, so more threads fit.
// clang-format off
#define QUICK_OPS(X)                                                                                         \
    FREQUENT_OPS(X) X(where) X(abs) X(sign) X(maximum) X(minimum) X(clamp) X(hardtanh) X(hardtanh_gradient)  \
    X(eq) X(ne) X(lt) X(le) X(gt) X(ge) X(logical_and) X(logical_or) X(reciprocal) X(rsqrt) X(pow) X(lerp)   \
    X(squared_error_gradient)
// clang-format on

bool is_quick(const chain_link &link) {
    int64_t op = link.op;
    return QUICK_OPS(IS_THE_OP) false;
}

template <class T> DEVICE T any_op(int op, T a, T b, T c, T d, const reporter &faults) {
    switch (op) {
#define OP(name, divides, ...)                                                                               \
    case OP_##name:                                                                                          \
        if (divides && std::is_integral_v<T> && b == 0) break;                                               \
        return formula<OP_##name>::of(a, b, c, d);
#include "shared/elementwise_ops.h"
#undef OP
    }
    faults.report(IB_ZERO_DIVISOR);
    return a;
}

// One thread's slots. Those of neighbouring threads lie side by side, in different banks.
template <class T> struct slots {
    static constexpr int width = 16 / sizeof(T);
    pack<T> *first;

    __device__ pack<T> &operator[](int slot) const { return first[slot * blockDim.x]; }

    template <int op> __device__ void run_unrolled(const step &link) const {
        pack<T> a = (*this)[link.inputs[0]], b = (*this)[link.inputs[1]], c = (*this)[link.inputs[2]],
                d = (*this)[link.inputs[3]], results;
#pragma unroll
        for (int k = 0; k < width; k++) results.at[k] = formula<op>::of(a.at[k], b.at[k], c.at[k], d.at[k]);
        (*this)[link.result] = results;
    }

    __device__ void run_quick(const step &link) const {
#define UNROLLED_CASE(name)                                                                                  \
    case OP_##name:                                                                                          \
        return run_unrolled<OP_##name>(link);
        switch (link.op) { QUICK_OPS(UNROLLED_CASE) }
    }

    __device__ void run_any(const step &link, const reporter &faults) const {
        const pack<T> &a = (*this)[link.inputs[0]], &b = (*this)[link.inputs[1]],
                      &c = (*this)[link.inputs[2]], &d = (*this)[link.inputs[3]];
#pragma unroll 1
        for (int k = 0; k < width; k++)
            (*this)[link.result].at[k] = any_op(link.op, a.at[k], b.at[k], c.at[k], d.at[k], faults);
    }
};

template <class T, bool quick = false> __global__ void interpret(const __grid_constant__ program whole) {
    constexpr int width = slots<T>::width;
    __shared__ pack<T> of_block[SLOTS];
    const slots<T> mine = {of_block + threadIdx.x};
    FOR_EACH_THREAD (i, divide_up(whole.count, width)) {
        int64_t position = i * width, left = whole.count - position;
#pragma unroll 1
        for (int slot = 0; slot < whole.reads; slot++) {
            const chain_operand &from = whole.operands[slot];
            auto where = spots_of<width>(shared_walk{whole, from}, from.lie, position, left);
            // These copies don't wait for one another, so memory is kept busy.
            if (where.is_packed && from.value.dtype == dtype_of<T>)
                __pipeline_memcpy_async(&mine[slot], (const T *)from.data + where.at[0], sizeof(pack<T>));
            else
                mine[slot] = read_pack<T>(from.data, from.value, where);
        }
        __pipeline_commit();
        __pipeline_wait_prior(0);
#pragma unroll 1
        for (int at = 0; at < whole.length; at++) {
            const step &link = whole.steps[at];
            if constexpr (quick)
                mine.run_quick(link);
            else
                mine.run_any(link, whole.faults);
            if (link.target < 0) continue;
            const chain_operand &to = whole.operands[link.target];
            pack<T> results = mine[link.result];
            write_pack(to.data, to.value.dtype,
                       spots_of<width>(shared_walk{whole, to}, to.lie, position, left), results);
        }
    }
}

bool describe_operands(program *whole, const ib_plan *plan, void *const *operands, int width) {
    int used = 0;
    for (int64_t i = 0; i < plan->layout_count; i++) {
        const ib_layout *layout = &plan->layouts[i];
        stream elements = stream_at(plan, operands, i, layout);
        int rank = elements.at.rank;
        if (used + rank > MOST_DIMENSIONS) return false;
        grain lie = elements.data ? grain_of(elements.data, layout, width) : REPEATED;
        whole->operands[i] = {elements.data, elements.value, lie, (uint8_t)rank, (uint8_t)used};
        for (int d = 0; d < rank; d++, used++)
            whole->shape[used] = elements.at.shape[d], whole->strides[used] = elements.at.strides[d];
    }
    return true;
}

// Gives each result the first slot whose value is needed no more. Returns how many slots that takes.
int assign_slots(program *whole, const chain_link *links, int64_t operand_count) {
    int last_use[MAX_REGISTERS] = {}, slot_of[MAX_REGISTERS], busy_until[MAX_REGISTERS] = {};
    for (int at = 0; at < whole->length; at++)
        for (int64_t input : links[at].inputs) last_use[input] = at;
    for (int i = 0; i < whole->reads; i++) slot_of[i] = i, busy_until[i] = last_use[i];
    int needed = whole->reads;
    for (int at = 0; at < whole->length; at++) {
        const chain_link &link = links[at];
        step &made = whole->steps[at];
        for (int i = 0; i < MAX_INPUTS; i++) made.inputs[i] = (uint8_t)slot_of[link.inputs[i]];
        int slot = 0;
        while (busy_until[slot] > at) slot++;
        slot_of[link.result] = slot, busy_until[slot] = last_use[link.result];
        made.op = (uint8_t)link.op, made.result = (uint8_t)slot;
        made.target = (int8_t)(link.result < operand_count ? link.result : -1);
        needed = (int)larger(needed, slot + 1);
    }
    return needed;
}

ib_status run_chain(ib_context *context, const ib_plan *plan, void *const *operands, ib_dtype type,
                    int64_t reads, const chain_link *links, int64_t length, reporter faults = {}) {
    program whole = {};
    whole.count = element_count(plan->layouts), whole.faults = faults;
    whole.reads = (int)reads, whole.length = (int)length;
    int width = (int)(16 / dtype_size(type)), threads = CHAIN_THREADS;
    if (!describe_operands(&whole, plan, operands, width))
        return refuse(context, "a chain's operands have too many dimensions");
    for (int needed = assign_slots(&whole, links, plan->layout_count); needed * threads > SLOTS;)
        threads /= 2;
    bool quick = true;
    for (int64_t at = 0; at < length; at++) quick &= is_quick(links[at]);
    auto for_floats = quick ? interpret<float, true> : interpret<float>;
    auto kernel = type == IB_FLOAT32 ? for_floats : type == IB_INT64 ? interpret<int64_t> : interpret<double>;
    return launch(context, kernel, {divide_up(whole.count, width * threads), threads}, whole);
}
} // namespace

ib_status run_as_chain(ib_context *context, const ib_plan *plan, void *const *operands, op_number op,
                       bool is_division) {
    ib_dtype promoted = (ib_dtype)plan->attributes[0], type = working_type(promoted);
    // Masks are combined as floats, whose packs are twice as wide as those of integers.
    if (promoted == IB_BOOL && (op == OP_bitwise_and || op == OP_bitwise_or))
        type = IB_FLOAT32, op = op == OP_bitwise_and ? OP_logical_and : OP_logical_or;
    int64_t inputs = plan->layout_count - 1;
    chain_link link = {op, {0, 1 % inputs, 2 % inputs, 3 % inputs}, inputs};
    return run_chain(context, plan, operands, type, inputs, &link, 1,
                     is_division && type == IB_INT64 ? reporter_for(context) : reporter{});
}

KERNEL(chain) {
    const int64_t *given = plan->attributes;
    return run_chain(context, plan, operands, (ib_dtype)given[0], given[1], (const chain_link *)(given + 3),
                     given[2]);
}

int ib_find_elementwise(const char *name) {
#undef INTEGRAL_OP
#define INTEGRAL_OP(...)
#define OP(known, ...)                                                                                       \
    if (strcmp(name, #known) == 0) return OP_##known;
#include "shared/elementwise_ops.h"
    return -1;
}
