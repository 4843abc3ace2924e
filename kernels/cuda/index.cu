// Reading and writing at positions given by tensors of indices. See cpu/index.c for the plans.
//
// Writes that may meet at one place are first sorted by that place, and one thread then makes them in order.
// That needs no atomics: the last write wins, as on the CPU, and a sum has the same bits in every run.
// An element with a bad index is reported and skipped; unlike on the CPU, the others are still written.
#include "copy.cuh"
#include "folding.cuh"
#include "sort.cuh"

namespace {
enum { MOST_INDICES = IB_MAX_GPU_RANK };

// Some of a loop's dimensions, from the slowest to the fastest.
struct dimensions {
    int count = 0, which[IB_MAX_GPU_RANK];
    int64_t size = 1;

    void add(const ib_layout *loop, int d) { which[count++] = d, size *= loop->shape[d]; }

    walk of(const ib_layout *layout) const {
        int64_t shape[IB_MAX_GPU_RANK], strides[IB_MAX_GPU_RANK];
        for (int i = 0; i < count; i++)
            shape[i] = layout->shape[which[i]], strides[i] = layout->strides[which[i]];
        ib_layout part = {layout->dtype, count, shape, strides};
        return walk_of(&part);
    }
};

struct index_tensor {
    const void *data;
    bool is_narrow;
    int64_t size, stride; // of the dimension that it points into
    walk at;
};

// Pairs an element of the indexed tensor with one of the flat side: the result, or the values.
struct pairing {
    walk indexed, flat;
    int index_count;
    bool wraps;
    reporter faults;
    index_tensor indices[MOST_INDICES];

    // -1 for a bad index.
    __device__ int64_t indexed_offset(int64_t position) const {
        int64_t offset = indexed.offset(position);
#pragma unroll 1
        for (int i = 0; i < index_count; i++) {
            const index_tensor &index = indices[i];
            int64_t at = index.at.offset(position);
            int64_t value =
                index.is_narrow ? ((const int32_t *)index.data)[at] : ((const int64_t *)index.data)[at];
            if (value < (wraps ? -index.size : 0) || value >= index.size) {
                faults.report(IB_BAD_INDEX, value, index.size);
                return -1;
            }
            offset += (value < 0 ? value + index.size : value) * index.stride;
        }
        return offset;
    }
};

struct index_call {
    const ib_plan *plan;
    const ib_layout *indexed_layout, *flat_layout, *index_layouts;
    void *indexed, *flat, *const *indices;
    int index_count;

    bool is_steered(int d) const {
        for (int i = 0; i < index_count; i++)
            if (index_layouts[i].strides[d]) return true;
        return false;
    }

    pairing over(ib_context *context, const dimensions &loop) const {
        pairing made = {loop.of(indexed_layout),  loop.of(flat_layout),  index_count,
                        plan->attributes[0] != 0, reporter_for(context), {}};
        for (int i = 0; i < index_count; i++)
            made.indices[i] = {indices[i], index_layouts[i].dtype == IB_INT32, plan->attributes[2 + 2 * i],
                               plan->attributes[3 + 2 * i], loop.of(&index_layouts[i])};
        return made;
    }
};

// Each thread moves `width` neighbouring elements, which make one unit.
template <class Unit>
__global__ void move_indexed(const __grid_constant__ pairing pairs, char *indexed, char *flat, int64_t units,
                             int element_size, bool takes) {
    int width = (int)sizeof(Unit) / element_size;
    FOR_EACH_THREAD (i, units) {
        int64_t offset = pairs.indexed_offset(i * width);
        Unit *there = (Unit *)(indexed + offset * element_size);
        Unit *here = (Unit *)(flat + pairs.flat.offset(i * width) * element_size);
        if (takes)
            *here = offset < 0 ? Unit{} : *there;
        else if (offset >= 0)
            *there = *here;
    }
}

// Rows that are moved whole, as an embedding's are, go in units as wide as their addresses allow.
int64_t unit_of(const index_call &call) {
    const ib_layout *indexed = call.indexed_layout, *flat = call.flat_layout;
    int last = flat->rank - 1;
    int64_t size = dtype_size(flat->dtype), steps = flat->shape[last];
    if (call.is_steered(last) || indexed->strides[last] != 1 || flat->strides[last] != 1) return size;
    for (int d = 0; d < last; d++) steps |= indexed->strides[d] | flat->strides[d];
    for (int i = 0; i < call.index_count; i++) steps |= call.plan->attributes[3 + 2 * i];
    return larger(size, common_unit((uintptr_t)call.indexed | (uintptr_t)call.flat | steps * size));
}

ib_status move_directly(ib_context *context, const index_call &call, bool takes) {
    dimensions loop;
    for (int d = 0; d < call.flat_layout->rank; d++) loop.add(call.flat_layout, d);
    int64_t size = dtype_size(call.flat_layout->dtype), bytes = unit_of(call),
            units = loop.size / (bytes / size);
    return with_unit(bytes, [&](auto unit) {
        return launch(context, move_indexed<decltype(unit)>, thread_each(units), call.over(context, loop),
                      (char *)call.indexed, (char *)call.flat, units, (int)size, takes);
    });
}

// A write's key is its offset in the indexed tensor, and its payload that among the values.
__global__ void list_writes(const __grid_constant__ pairing pairs, entry *writes, int64_t count) {
    FOR_EACH_THREAD (i, count) writes[i] = {pairs.indexed_offset(i), pairs.flat.offset(i)};
}

// So that one thread needn't add up a very common index alone, each batch of writes to one place is summed
// beforehand.
enum { BATCH = 64, FEWEST_TO_BATCH = 16 * BATCH };

// Each write moves a slice: the elements along the dimensions that the indices leave alone.
template <class T> struct sorted_writes {
    const entry *writes;
    int64_t count, rivals, slice; // `rivals` neighbouring writes have been sorted together
    void *indexed;
    const void *values;
    ib_dtype any_dtype;
    walk indexed_slice, values_slice;
    T *batch_sums; // (batches, slice), or NULL

    __device__ ib_dtype dtype() const { return std::is_integral_v<T> ? any_dtype : dtype_of<T>; }

    __device__ T plus_values(T total, int64_t start, int64_t end, int64_t offset) const {
#pragma unroll(std::is_integral_v<T> ? 1 : 8)
        for (int64_t i = start; i < end; i++)
            total += load_as<T>(values, dtype(), writes[i].payload + offset);
        return total;
    }

    // The end of the writes that share the key of the one at `start`.
    __device__ int64_t end_of_run(int64_t start) const {
        int64_t key = writes[start].key;
        if (start + 1 == count || writes[start + 1].key != key) return start + 1;
        return start + count_below(writes + start, rivals - start % rivals, key, true);
    }
};

template <class T> __global__ void sum_batches(const __grid_constant__ sorted_writes<T> job) {
    FOR_EACH_THREAD (i, job.count / BATCH * job.slice) {
        int64_t start = i / job.slice * BATCH;
        if (job.writes[start].key == job.writes[start + BATCH - 1].key)
            job.batch_sums[i] =
                job.plus_values(0, start, start + BATCH, job.values_slice.offset(i % job.slice));
    }
}

template <class T>
__global__ void make_writes(const __grid_constant__ sorted_writes<T> job, bool accumulates) {
    FOR_EACH_THREAD (i, job.count * job.slice) {
        int64_t start = i / job.slice, element = i - start * job.slice, key = job.writes[start].key;
        if (key < 0 || (start && job.writes[start - 1].key == key)) continue;
        int64_t end = job.end_of_run(start), from = job.values_slice.offset(element);
        int64_t to = key + job.indexed_slice.offset(element);
        T total = accumulates ? load_as<T>(job.indexed, job.dtype(), to) : 0;
        if (!accumulates) start = end - 1;
        if (int64_t first = divide_up(start, BATCH), last = end / BATCH; job.batch_sums && first < last) {
            total = job.plus_values(total, start, first * BATCH, from);
#pragma unroll 8
            for (int64_t batch = first; batch < last; batch++)
                total += job.batch_sums[batch * job.slice + element];
            start = last * BATCH;
        }
        store_as(job.indexed, job.dtype(), to, job.plus_values(total, start, end, from));
    }
}

// Writes can meet only if they differ just in dimensions along which the indexed tensor stands still.
struct write_loops {
    dimensions listed, slice; // the listed ones end with those of the rivals
    int64_t rivals = 1;
    bool rivals_differ = false;

    explicit write_loops(const index_call &call) {
        const ib_layout *loop = call.indexed_layout;
        for (int d = 0; d < loop->rank; d++)
            if (loop->strides[d]) (call.is_steered(d) ? listed : slice).add(loop, d);
        for (int d = 0; d < loop->rank; d++)
            if (!loop->strides[d]) {
                listed.add(loop, d), rivals *= loop->shape[d];
                rivals_differ |= call.flat_layout->strides[d] != 0;
            }
    }
};

// Nothing is written until all scratch has been found.
template <class T>
ib_status write_in_order(ib_context *context, const index_call &call, const write_loops &loops,
                         ib_dtype dtype, bool accumulates) {
    int64_t count = loops.listed.size, slice = loops.slice.size;
    entry *writes;
    T *batch_sums = nullptr;
    TRY(scratch(context, &writes, count));
    if (accumulates && loops.rivals >= FEWEST_TO_BATCH)
        TRY(scratch(context, &batch_sums, count / BATCH * slice));
    TRY(launch(context, list_writes, thread_each(count), call.over(context, loops.listed), writes, count));
    TRY(sort_entries(context, &writes, count / loops.rivals, loops.rivals, loops.rivals));
    sorted_writes<T> job = {writes,
                            count,
                            loops.rivals,
                            slice,
                            call.indexed,
                            call.flat,
                            dtype,
                            loops.slice.of(call.indexed_layout),
                            loops.slice.of(call.flat_layout),
                            batch_sums};
    if (batch_sums) TRY(launch(context, sum_batches<T>, thread_each(count / BATCH * slice), job));
    return launch(context, make_writes<T>, thread_each(count * slice), job, accumulates);
}

ib_status check_count(ib_context *context, int indices) {
    return indices <= MOST_INDICES ? IB_OK
                                   : refuse(context, "a GPU takes up to 12 tensors of indices at once");
}

// `nonzero` gives each thread a stretch of the mask, and a scan of their counts tells each where to write.
enum { STRETCH = 16 };

__global__ void count_flags(const uint8_t *flags, int64_t count, int64_t *counts) {
    FOR_EACH_THREAD (i, divide_up(count, STRETCH)) {
        int found = 0;
        for (int64_t at = i * STRETCH; at < smaller((i + 1) * STRETCH, count); at++) found += flags[at] != 0;
        counts[i] = found;
    }
}

__global__ void list_flags(const uint8_t *flags, int64_t count, const int64_t *counts_so_far,
                           const __grid_constant__ walk mask, int64_t *out, int64_t rows) {
    FOR_EACH_THREAD (i, divide_up(count, STRETCH)) {
        int64_t row = i ? counts_so_far[i - 1] : 0;
#pragma unroll 1
        for (int64_t at = i * STRETCH; at < smaller((i + 1) * STRETCH, count) && row < rows; at++) {
            if (!flags[at]) continue;
            int64_t rest = at, *beyond = out + ++row * mask.rank;
#pragma unroll 1
            for (int d = 0; d < mask.rank; rest /= mask.shape[d++]) *--beyond = rest % mask.shape[d];
        }
    }
}
} // namespace

KERNEL(take) {
    int last = (int)plan->layout_count - 1;
    TRY(check_count(context, last - 1));
    const ib_layout *layouts = plan->layouts;
    index_call call = {plan,        layouts,        layouts + last, layouts + 1,
                       operands[0], operands[last], operands + 1,   last - 1};
    return move_directly(context, call, true);
}

KERNEL(put) {
    int last = (int)plan->layout_count - 3;
    TRY(check_count(context, last - 2));
    const ib_layout *layouts = plan->layouts;
    index_call call = {plan,           layouts + last, layouts + 1,  layouts + 2,
                       operands[last], operands[1],    operands + 2, last - 2};
    if (operands[0] != operands[last])
        TRY(copy_elements(context, stream_at(plan, operands, 0, layouts + last + 1), layouts + last + 1,
                          operands[last], layouts + last + 2));
    if (!element_count(call.flat_layout)) return IB_OK;
    write_loops loops(call);
    bool accumulates = plan->attributes[1];
    if (!accumulates && !loops.rivals_differ) return move_directly(context, call, false);
    ib_dtype dtype = accumulates ? call.flat_layout->dtype : integer_like(call.flat_layout->dtype);
    return with_working_type(dtype, [&](auto zero) {
        return write_in_order<decltype(zero)>(context, call, loops, dtype, accumulates);
    });
}

KERNEL(nonzero) {
    const uint8_t *flags = (const uint8_t *)operands[0];
    int64_t count = element_count(plan->layouts), stretches = divide_up(count, STRETCH), *counts;
    TRY(scratch(context, &counts, stretches));
    TRY(launch(context, count_flags, thread_each(stretches), flags, count, counts));
    TRY(accumulate(context, counts, stretches));
    return launch(context, list_flags, thread_each(stretches), flags, count, counts, walk_of(plan->layouts),
                  (int64_t *)operands[1], plan->layouts[1].shape[0]);
}
