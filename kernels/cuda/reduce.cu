// Reductions, argmax and argmin. See cpu/reduce.c and cpu/argmax.c for the plans.
//
// A reader gives elements, and a folder combines them. Where a line is cut into pieces, each leaves a total
// in scratch, and the totals are reduced in turn. There are no atomics, so every run gives the same bits.
#include "folding.cuh"

namespace {
// A thread loads `depth` packs before it uses the first, to keep memory busy.
template <class T, class Stored> struct flat_reader {
    static constexpr int width = PACK, depth = sizeof(Stored) < 8 ? 4 : 2;
    const Stored *data;

    __device__ pack<Stored, width> load(int64_t at) const {
        return *(const pack<Stored, width> *)(data + at);
    }
    __device__ T one(int64_t at) const { return widened<T>(data[at]); }
    DEVICE T value(Stored loaded) { return widened<T>(loaded); }
};

template <class T> struct strided_reader {
    static constexpr int width = 1, depth = 1;
    stream input;

    __device__ pack<T, 1> load(int64_t at) const { return {{one(at)}}; }
    __device__ T one(int64_t at) const {
        return load_as<T>(input.data, input.value.dtype, input.at.offset(at));
    }
    DEVICE T value(T loaded) { return loaded; }
};

// For totals, and for elements that lie flat but not in packs.
template <class Total> struct single_reader {
    static constexpr int width = 1, depth = 4;
    const Total *data;

    __device__ pack<Total, 1> load(int64_t at) const { return {{data[at]}}; }
    __device__ Total one(int64_t at) const { return data[at]; }
    DEVICE Total value(Total loaded) { return loaded; }
};

template <class T> struct value_folder {
    typedef T total;
    fold_kind kind;
    T divisor;

    __device__ T identity() const { return identity_of<T>(kind); }
    __device__ T merged(T a, T b) const { return combined(kind, a, b); }
    __device__ T taken(T so_far, T value, int64_t) const { return merged(so_far, value); }
    __device__ T result(T all) const { return std::is_integral_v<T> ? all : all / divisor; }
    DEVICE T from_lane(T mine, int flipped) { return __shfl_xor_sync(ALL_LANES, mine, flipped); }
};

template <class T> struct candidate {
    T value;
    int64_t place;
};

// A NaN beats any number, and of equals the first wins.
template <class T> struct place_folder {
    typedef candidate<T> total;
    fold_kind kind;

    __device__ total identity() const { return {identity_of<T>(kind), INT64_MAX}; }
    __device__ bool beats(T a, T b) const { return (kind == LARGEST ? a > b : a < b) || (a != a && b == b); }
    __device__ total merged(total a, total b) const {
        return beats(b.value, a.value) || (b.place < a.place && !beats(a.value, b.value)) ? b : a;
    }
    __device__ total taken(total so_far, T value, int64_t place) const {
        return merged(so_far, {value, place});
    }
    __device__ total taken(total so_far, total piece, int64_t) const { return merged(so_far, piece); }
    __device__ int64_t result(total all) const { return all.place; }
    DEVICE total from_lane(total mine, int flipped) {
        return {__shfl_xor_sync(ALL_LANES, mine.value, flipped),
                __shfl_xor_sync(ALL_LANES, mine.place, flipped)};
    }
};

template <class Folder> struct reduction {
    Folder folder;
    cutting cuts;
    int64_t inner;
    typename Folder::total *totals; // (outer, pieces, inner), or NULL if each line is one piece
    stream out;

    __device__ void finish(int64_t outer, int64_t piece, int64_t column, typename Folder::total all) const {
        if (totals)
            totals[(outer * cuts.pieces + piece) * inner + column] = all;
        else
            out.write(outer * inner + column, folder.result(all));
    }
};

// Calls `use` with each pack from `at` on, `step` apart, and its position.
template <class Reader, class Use>
DEVICE void for_each_pack(const Reader &reader, int64_t at, int64_t end, int64_t step, Use use) {
    if constexpr (Reader::depth > 1) {
#pragma unroll 1
        for (; at + (Reader::depth - 1) * step < end; at += Reader::depth * step) {
            decltype(reader.load(at)) loaded[Reader::depth];
#pragma unroll
            for (int d = 0; d < Reader::depth; d++) loaded[d] = reader.load(at + d * step);
#pragma unroll
            for (int d = 0; d < Reader::depth; d++) use(loaded[d], at + d * step);
        }
    }
#pragma unroll 1
    for (; at < end; at += step) use(reader.load(at), at);
}

// The same, and `use` is also given the folder. Sums get a loop in which its kind is known, and isn't tested.
template <class Folder, class Reader, class Use>
DEVICE void fold_packs(Folder folder, const Reader &reader, int64_t at, int64_t end, int64_t step, Use use) {
    auto run = [&](Folder with) {
        for_each_pack(reader, at, end, step,
                      [&](const auto &loaded, int64_t from) { use(with, loaded, from); });
    };
    if constexpr (Reader::width > 1 && std::is_arithmetic_v<typename Folder::total>)
        if (folder.kind == SUM) return run({SUM, folder.divisor});
    run(folder);
}

// With inner == 1. A team is part of a warp, a warp, or the whole block.
template <class Folder, class Reader>
__global__ void reduce_rows(const __grid_constant__ reduction<Folder> job,
                            const __grid_constant__ Reader reader) {
    constexpr int width = Reader::width;
    __shared__ typename Folder::total of_warps[THREADS / WARP];
    const Folder folder = job.folder;
    const cutting &cuts = job.cuts;
    int lane = threadIdx.x % cuts.lanes;
    FOR_EACH_BLOCK (block, cuts.blocks) {
        int64_t team = block * cuts.teams + threadIdx.x / cuts.lanes;
        int64_t piece = cuts.piece_of(team), row = team - piece * cuts.lines, origin = row * cuts.length;
        int64_t start = origin + piece * cuts.piece_length;
        int64_t end = larger(start, smaller(start + cuts.piece_length, origin + cuts.length));
        int64_t packs_start = smaller(round_up(start, width), end);
        int64_t packs_end = larger(end / width * width, packs_start);
        auto all = folder.identity();
        fold_packs(folder, reader, packs_start + lane * width, packs_end, cuts.lanes * width,
                   [&](Folder with, const auto &loaded, int64_t at) {
#pragma unroll
                       for (int k = 0; k < width; k++)
                           all = with.taken(all, reader.value(loaded.at[k]), at + k - origin);
                   });
        if constexpr (width > 1) {
            int head = (int)(packs_start - start), ragged = head + (int)(end - packs_end);
#pragma unroll 1
            for (int i = lane; i < ragged; i += cuts.lanes) {
                int64_t at = i < head ? start + i : packs_end + (i - head);
                all = folder.taken(all, reader.one(at), at - origin);
            }
        }
#pragma unroll 1
        for (int apart = 1; apart < cuts.lanes && apart < WARP; apart *= 2)
            all = folder.merged(all, folder.from_lane(all, apart));
        if (cuts.lanes == THREADS) {
            if (lane % WARP == 0) of_warps[lane / WARP] = all;
            __syncthreads();
#pragma unroll 1
            for (int warp = 1; lane == 0 && warp < THREADS / WARP; warp++)
                all = folder.merged(all, of_warps[warp]);
            __syncthreads();
        }
        if (lane == 0 && piece < cuts.pieces) job.finish(row, piece, 0, all);
    }
}

// Otherwise a line is a pack of neighbouring columns, and neighbouring threads belong to different teams.
template <class T, class Reader>
__global__ void reduce_columns(const __grid_constant__ reduction<value_folder<T>> job,
                               const __grid_constant__ Reader reader) {
    constexpr int width = Reader::width;
    __shared__ T of_threads[width][THREADS];
    const value_folder<T> folder = job.folder;
    const cutting &cuts = job.cuts;
    int teams = cuts.teams, lane = threadIdx.x / teams;
    FOR_EACH_BLOCK (block, cuts.blocks) {
        int64_t team = block * teams + threadIdx.x % teams;
        int64_t piece = cuts.piece_of(team), first = (team - piece * cuts.lines) * width;
        int64_t outer = first / job.inner, column = first - outer * job.inner;
        int64_t origin = outer * cuts.length * job.inner + column, start = piece * cuts.piece_length;
        int64_t end = smaller(start + cuts.piece_length, cuts.length);
        pack<T, width> all = pack_of<T, width>(folder.identity());
        fold_packs(folder, reader, origin + (start + lane) * job.inner, origin + end * job.inner,
                   cuts.lanes * job.inner, [&](value_folder<T> with, const auto &loaded, int64_t) {
#pragma unroll
                       for (int k = 0; k < width; k++)
                           all.at[k] = with.merged(all.at[k], reader.value(loaded.at[k]));
                   });
#pragma unroll
        for (int k = 0; k < width; k++) of_threads[k][threadIdx.x] = all.at[k];
#pragma unroll 1
        for (int apart = THREADS / 2; apart >= teams; apart /= 2) {
            __syncthreads();
#pragma unroll
            for (int k = 0; k < width; k++)
                if (T *mine = &of_threads[k][threadIdx.x]; (int)threadIdx.x < apart)
                    *mine = folder.merged(*mine, mine[apart]);
        }
#pragma unroll 1
        for (int k = 0; k < width && lane == 0 && piece < cuts.pieces; k++)
            job.finish(outer, piece, column + k, of_threads[k][threadIdx.x]);
        __syncthreads();
    }
}

struct extent {
    int64_t outer, length, inner;
    bool is_across_memory = false;
};

cutting cut_for(extent size, int width) {
    if (size.inner > 1) { // at least 16 teams stay side by side, so that a warp's loads are neighbours
        int64_t columns = size.inner / width;
        int lanes = power_of_two_for(size.length / 4, THREADS / power_of_two_for(columns, 16));
        return cut(size.outer * columns, size.length, lanes, 1);
    }
    int64_t packs = size.length / width;
    int lanes = size.is_across_memory ? 1 : packs > 8 * WARP ? THREADS : power_of_two_for(packs / 4, WARP);
    if (lanes == THREADS && packs < 4 * THREADS && size.outer >= 1024) lanes = WARP;
    return cut(size.outer, size.length, lanes, width);
}

template <class Folder, class Reader>
ib_status reduce_with(ib_context *context, Folder folder, Reader reader, extent size, const stream &out) {
    typedef typename Folder::total total;
    reduction<Folder> job = {folder, cut_for(size, Reader::width), size.inner, nullptr, out};
    int64_t pieces = job.cuts.pieces;
    if (pieces > 1) TRY(scratch(context, &job.totals, size.outer * pieces * size.inner));
    auto kernel = reduce_rows<Folder, Reader>;
    if constexpr (std::is_arithmetic_v<total>)
        if (size.inner > 1) kernel = reduce_columns<total, Reader>;
    TRY(launch(context, kernel, {job.cuts.blocks}, job, reader));
    if (pieces == 1) return IB_OK;
    return reduce_with(context, folder, single_reader<total>{job.totals}, {size.outer, pieces, size.inner},
                       out);
}

template <class T, class Folder>
ib_status reduce_input(ib_context *context, const ib_plan *plan, void *const *operands, Folder folder,
                       extent size, const stream &out) {
    const ib_layout *layout = plan->layouts;
    auto read_flat = [&](auto element) {
        flat_reader<T, decltype(element)> reader = {(const decltype(element) *)operands[0]};
        return reduce_with(context, folder, reader, size, out);
    };
    if (is_flat(layout) && grain_of(operands[0], layout) == PACKED &&
        (size.inner == 1 || size.inner % PACK == 0)) {
        if constexpr (std::is_same_v<T, float>)
            return layout->dtype == IB_FLOAT32   ? read_flat(float{})
                   : layout->dtype == IB_FLOAT16 ? read_flat(__half{})
                                                 : read_flat(__nv_bfloat16{});
        else if constexpr (std::is_same_v<Folder, value_folder<int64_t>>)
            if (layout->dtype == IB_BOOL) return read_flat(flag{});
    }
    if constexpr (std::is_same_v<Folder, value_folder<T>>)
        if (is_flat(layout) && layout->dtype == dtype_of<T>)
            return reduce_with(context, folder, single_reader<T>{(const T *)operands[0]}, size, out);
    return reduce_with(context, folder, strided_reader<T>{stream_at(plan, operands, 0, layout)}, size, out);
}

template <fold_kind kind, bool averages = false>
ib_status reduce(ib_context *context, const ib_plan *plan, void *const *operands) {
    extent size = {plan->attributes[0], plan->attributes[1], plan->attributes[2]};
    return with_working_type(plan->layouts[0].dtype, [&](auto zero) {
        typedef decltype(zero) T;
        return reduce_input<T>(context, plan, operands,
                               value_folder<T>{kind, (T)(averages ? size.length : 1)}, size,
                               stream_at(plan, operands, 1, &plan->layouts[1]));
    });
}

template <fold_kind kind> ib_status search(ib_context *context, const ib_plan *plan, void *const *operands) {
    extent size = {element_count(&plan->layouts[1]), plan->attributes[0], 1,
                   runs_across_memory(plan->layouts)};
    return with_working_type(plan->layouts[0].dtype, [&](auto zero) {
        typedef decltype(zero) T;
        return reduce_input<T>(context, plan, operands, place_folder<T>{kind}, size,
                               flat_packs(operands[1], IB_INT64, size.outer).elements);
    });
}
} // namespace

REGISTER(sum, reduce<SUM>)
REGISTER(mean, reduce<SUM, true>)
REGISTER(prod, reduce<PRODUCT>)
REGISTER(amax, reduce<LARGEST>)
REGISTER(amin, reduce<SMALLEST>)
REGISTER(argmax, search<LARGEST>)
REGISTER(argmin, search<SMALLEST>)
