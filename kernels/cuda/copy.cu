// Copies: casts, fills, changes of memory order and concatenation. See cpu/copy.c for the plans.
#include "operands.cuh"

template <class T>
static __global__ void convert(const __grid_constant__ stream from, const __grid_constant__ stream to,
                               int64_t count) {
    FOR_EACH_THREAD (i, count) to.write(i, from.read<T>(i));
}

static ib_status copy_elements(ib_context *context, const stream &from, const stream &to, int64_t count) {
    ib_dtype source = from.value.dtype, target = to.value.dtype;
    // Converting on the side of the floats rounds once, and lets 0.5 become true.
    ib_dtype type = working_type(target > IB_INT64 ? target : source);
    auto kernel = type == IB_INT64 ? convert<int64_t> : type == IB_FLOAT64 ? convert<double> : convert<float>;
    return launch(context, kernel, thread_each(count), from, to, count);
}

KERNEL(copy) {
    int64_t input_count = plan->layout_count / 2;
    for (int64_t i = 0; i < input_count; i++) {
        const ib_layout *from = &plan->layouts[2 * i], *to = from + 1;
        stream target = stream_at(plan, operands, input_count, to);
        target.data = (char *)target.data + plan->attributes[i] * dtype_size(to->dtype);
        TRY(copy_elements(context, stream_at(plan, operands, i, from), target, element_count(to)));
    }
    return IB_OK;
}

KERNEL(assign) {
    const ib_layout *from = plan->layouts, *to = from + 1;
    return copy_elements(context, stream_at(plan, operands, 1, from), stream_at(plan, operands, 2, to),
                         element_count(to));
}

KERNEL(zero) {
    int64_t bytes = element_count(plan->layouts) * dtype_size(plan->layouts->dtype);
    return checked(context, cudaMemsetAsync(operands[plan->attributes[0]], 0, bytes, stream_of(context)));
}

template <class T>
static __global__ void count_up(scalar start, scalar step, const __grid_constant__ stream out,
                                int64_t count) {
    FOR_EACH_THREAD (i, count) out.write(i, start.as<T>() + (T)i * step.as<T>());
}

KERNEL(arange) {
    ib_dtype type = plan->layouts[0].dtype;
    int64_t count = element_count(&plan->layouts[2]);
    return launch(context, type == IB_INT64 ? count_up<int64_t> : count_up<double>, thread_each(count),
                  scalar_at(plan, operands, 0, type), scalar_at(plan, operands, 1, type),
                  stream_at(plan, operands, 2, &plan->layouts[2]), count);
}
