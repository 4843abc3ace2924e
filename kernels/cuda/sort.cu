// A stable merge sort of rows, and binary search in sorted ones. See cpu/sort.c for the plans.
//
// Two sorted runs merge with a thread for each entry, which counts those of the other run that go before it.
// Runs grow to the size of a tile in shared memory, and from there on each doubling takes a launch.
#include "sort.cuh"

#include "packs.cuh"

namespace {
enum { TILE = 1024 };

// Moves a row's entry to its place among runs twice as wide. Ties go to the earlier run.
// Only the first `kept` entries of a run count, which spares a top-k most of the work.
template <class Count>
DEVICE void merge(const entry *from, entry *to, Count at, Count length, Count width, Count kept) {
    Count own = at & (width - 1), other = (at - own) ^ width;
    if (own >= kept) return;
    entry mine = from[at];
    Count others = length - other < width ? length - other : width;
    Count place = own + count_below(from + other, others < kept ? others : kept, mine.key, other < at);
    if (place < kept) to[(at & ~(2 * width - 1)) + place] = mine;
}

// A tile is several short rows, or part of a long one.
struct tiling {
    int64_t rows, length, kept, rows_per_tile, tiles_per_row, tiles;
};

__global__ void sort_tiles(entry *entries, tiling job) {
    __shared__ entry buffers[2][TILE];
    FOR_EACH_BLOCK (tile, job.tiles) {
        int64_t row = tile / job.tiles_per_row * job.rows_per_tile, start = tile % job.tiles_per_row * TILE;
        int length = (int)smaller(job.length - start, TILE), kept = (int)smaller(job.kept, TILE), now = 0;
        int count = length * (int)smaller(job.rows_per_tile, job.rows - row);
        entry *first = entries + row * job.length + start;
        for (int i = threadIdx.x; i < count; i += blockDim.x) buffers[now][i] = first[i];
        for (int width = 1; width < length; width *= 2, now ^= 1) {
            __syncthreads();
            for (int i = threadIdx.x; i < count; i += blockDim.x) {
                int at = i % length;
                merge(buffers[now] + (i - at), buffers[now ^ 1] + (i - at), at, length, width, kept);
            }
        }
        __syncthreads();
        for (int i = threadIdx.x; i < count; i += blockDim.x) first[i] = buffers[now][i];
    }
}

__global__ void merge_runs(const entry *from, entry *to, tiling job, int64_t width) {
    FOR_EACH_THREAD (i, job.rows * job.length) {
        int64_t at = i % job.length;
        merge(from + (i - at), to + (i - at), at, job.length, width, job.kept);
    }
}

// Integers that order as the numbers do, with NaN last, so that one sort serves every dtype.
DEVICE int64_t key_of(int64_t value) { return value; }

DEVICE int64_t key_of(double value) {
    int64_t bits = __double_as_longlong(value);
    return value != value ? INT64_MAX : bits < 0 ? -(bits & INT64_MAX) : bits;
}

DEVICE int64_t key_of(float value) {
    int32_t bits = (int32_t)__float_as_uint(value);
    return value != value ? INT32_MAX : bits < 0 ? -(bits & INT32_MAX) : bits;
}

template <class T>
__global__ void list_entries(const __grid_constant__ stream input, entry *entries, int64_t count,
                             int64_t length, bool descending) {
    FOR_EACH_THREAD (i, count) {
        int64_t key = key_of(input.read<T>(i));
        entries[i] = {descending ? ~key : key, i % length};
    }
}

__global__ void write_places(const entry *entries, const __grid_constant__ stream out, int64_t count,
                             int64_t length, int64_t kept) {
    FOR_EACH_THREAD (i, count)
        ((int64_t *)out.data)[out.at.offset(i)] = entries[i / kept * length + i % kept].payload;
}

template <class T>
__global__ void search(const T *sorted, const T *values, int64_t *out, int64_t count, int64_t length,
                       int64_t values_per_row, bool right) {
    FOR_EACH_THREAD (i, count) {
        const T *row = sorted + i / values_per_row * length, value = values[i];
        int64_t low = 0, high = length;
        while (low < high) {
            int64_t middle = low + (high - low) / 2;
            if (right ? row[middle] > value : row[middle] >= value)
                high = middle;
            else
                low = middle + 1;
        }
        out[i] = low;
    }
}
} // namespace

ib_status sort_entries(ib_context *context, entry **entries, int64_t rows, int64_t length, int64_t kept) {
    if (length == 1) return IB_OK;
    tiling job = {rows, length, kept, larger(TILE / length, 1), divide_up(length, TILE), 0};
    job.tiles = divide_up(rows, job.rows_per_tile) * job.tiles_per_row;
    entry *spare = nullptr;
    if (length > TILE) TRY(scratch(context, &spare, rows * length));
    int threads = (int)smaller(round_up(rows * length, WARP), TILE / 2);
    TRY(launch(context, sort_tiles, {job.tiles, threads}, *entries, job));
    for (int64_t width = TILE; width < length; width *= 2) {
        TRY(launch(context, merge_runs, thread_each(rows * length), *entries, spare, job, width));
        entry *merged = spare;
        spare = *entries, *entries = merged;
    }
    return IB_OK;
}

KERNEL(argsort) {
    int64_t length = plan->attributes[0], kept = plan->attributes[1];
    int64_t rows = element_count(&plan->layouts[1]) / kept;
    entry *entries;
    TRY(scratch(context, &entries, rows * length));
    TRY(with_working_type(plan->layouts[0].dtype, [&](auto zero) {
        return launch(context, list_entries<decltype(zero)>, thread_each(rows * length),
                      stream_at(plan, operands, 0, &plan->layouts[0]), entries, rows * length, length,
                      plan->attributes[2] != 0);
    }));
    TRY(sort_entries(context, &entries, rows, length, kept));
    return launch(context, write_places, thread_each(rows * kept), entries,
                  stream_at(plan, operands, 1, &plan->layouts[1]), rows * kept, length, kept);
}

KERNEL(searchsorted) {
    int64_t count = element_count(plan->layouts);
    return with_working_type(plan->layouts[0].dtype, [&](auto zero) {
        typedef decltype(zero) T;
        return launch(context, search<T>, thread_each(count), (const T *)operands[0], (const T *)operands[1],
                      (int64_t *)operands[2], count, plan->attributes[0], plan->attributes[1],
                      plan->attributes[2] != 0);
    });
}
