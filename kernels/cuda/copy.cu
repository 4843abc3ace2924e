// Copies: casts, fills, changes of memory order and concatenation. See cpu/copy.c for the plans.
#include "copy.cuh"

namespace {
template <class T>
__global__ void convert(const __grid_constant__ pack_stream from, const __grid_constant__ pack_stream to,
                        int64_t count) {
    FOR_EACH_THREAD (i, divide_up(count, PACK)) {
        int64_t position = i * PACK, left = count - position;
        to.write(position, left, from.read<T>(position, left));
    }
}

// A batch of matrices that are read along their rows, and written with their columns end to end.
struct transposition {
    const void *from;
    void *to;
    int64_t rows, columns, row_step, matrix_step, tiles_down, tiles_across, tiles;
};

enum { TILE_ROWS = THREADS / WARP }; // that a block moves at once

// A tile passes through shared memory, so that a warp both reads and writes neighbouring elements.
template <class From, class To> __global__ void transpose(const __grid_constant__ transposition job) {
    __shared__ To tile[WARP][WARP + 1]; // the spare column puts each column's elements in different banks
    int x = threadIdx.x % WARP, y = threadIdx.x / WARP;
    FOR_EACH_BLOCK (i, job.tiles) {
        int64_t band = i / job.tiles_across, matrix = band / job.tiles_down;
        int64_t top = (band - matrix * job.tiles_down) * WARP, left = (i - band * job.tiles_across) * WARP;
        int rows = (int)smaller(WARP, job.rows - top), columns = (int)smaller(WARP, job.columns - left);
        const From *from = (const From *)job.from + matrix * job.matrix_step + top * job.row_step + left;
        To *to = (To *)job.to + (matrix * job.columns + left) * job.rows + top;
        From loaded[WARP / TILE_ROWS] = {};
#pragma unroll
        for (int k = 0; k < WARP / TILE_ROWS; k++)
            if (int row = y + k * TILE_ROWS; row < rows && x < columns)
                loaded[k] = from[row * job.row_step + x];
#pragma unroll
        for (int k = 0; k < WARP / TILE_ROWS; k++)
            if constexpr (std::is_same_v<From, To>)
                tile[y + k * TILE_ROWS][x] = loaded[k];
            else
                tile[y + k * TILE_ROWS][x] = narrowed<To>(widened<float>(loaded[k]));
        __syncthreads();
#pragma unroll
        for (int k = 0; k < WARP / TILE_ROWS; k++)
            if (int column = y + k * TILE_ROWS; column < columns && x < rows)
                to[column * job.rows + x] = tile[x][column];
        __syncthreads();
    }
}

typedef void transposer(transposition);

// NULL where tiles would be mostly empty, or no tiled kernel joins the two dtypes.
transposer *transposer_for(const ib_layout *from, const ib_layout *to) {
    int rank = from->rank;
    if (!is_flat(to) || (rank != 2 && rank != 3) || from->strides[rank - 2] != 1 ||
        from->strides[rank - 1] <= 1 || smaller(from->shape[rank - 2], from->shape[rank - 1]) < TILE_ROWS)
        return nullptr;
    if (int64_t size = dtype_size(to->dtype); from->dtype == to->dtype)
        return size == 1   ? transpose<uint8_t, uint8_t>
               : size == 2 ? transpose<uint16_t, uint16_t>
               : size == 4 ? transpose<uint32_t, uint32_t>
                           : transpose<uint64_t, uint64_t>;
    auto joins = [&](ib_dtype source, ib_dtype target) {
        return from->dtype == source && to->dtype == target;
    };
    return joins(IB_FLOAT32, IB_FLOAT16)    ? transpose<float, __half>
           : joins(IB_FLOAT32, IB_BFLOAT16) ? transpose<float, __nv_bfloat16>
           : joins(IB_FLOAT16, IB_FLOAT32)  ? transpose<__half, float>
           : joins(IB_BFLOAT16, IB_FLOAT32) ? transpose<__nv_bfloat16, float>
                                            : nullptr;
}

transposition transposition_of(const void *source, const ib_layout *from, void *target) {
    int last = from->rank - 1;
    int64_t rows = from->shape[last], columns = from->shape[last - 1];
    int64_t down = divide_up(rows, WARP), across = divide_up(columns, WARP);
    int64_t tiles = (last == 2 ? from->shape[0] : 1) * down * across;
    return {source, target, rows, columns, from->strides[last], from->strides[0], down, across, tiles};
}

// Narrow elements that lie in runs of 16 bytes move as 32-bit words, whose packs are that wide.
bool is_in_words(const void *data, const ib_layout *layout) {
    int width = (int)(16 / dtype_size(layout->dtype));
    return grain_of(data, layout, width) == PACKED && element_count(layout) % width == 0;
}

struct in_words {
    int64_t shape[IB_MAX_GPU_RANK], strides[IB_MAX_GPU_RANK];
    ib_layout layout;

    explicit in_words(const ib_layout *narrow) : layout{IB_INT32, narrow->rank, shape, strides} {
        int64_t per_word = 4 / dtype_size(narrow->dtype), last = narrow->rank - 1;
        for (int d = 0; d < last; d++)
            shape[d] = narrow->shape[d], strides[d] = narrow->strides[d] / per_word;
        shape[last] = narrow->shape[last] / per_word, strides[last] = 1;
    }
};

// Rows of bytes that are copied as they are. All sizes are in bytes until `add` turns them into units.
struct region {
    const char *from;
    char *to;
    int64_t row_size, size, from_step, to_step;
    int64_t unit = 1, first_block = 0;
};

enum { UNITS_PER_THREAD = 2, UNITS_PER_BLOCK = UNITS_PER_THREAD * THREADS, MOST_REGIONS = 60 };

template <class Unit> DEVICE void move_units(const region &part, int64_t first) {
    Unit loaded[UNITS_PER_THREAD] = {};
    int64_t targets[UNITS_PER_THREAD];
#pragma unroll
    for (int k = 0; k < UNITS_PER_THREAD; k++) {
        int64_t at = first + k * THREADS;
        int64_t row = part.row_size == part.size ? 0 : at / part.row_size, column = at - row * part.row_size;
        targets[k] = row * part.to_step + column;
        if (at < part.size) loaded[k] = ((const Unit *)part.from)[row * part.from_step + column];
    }
#pragma unroll
    for (int k = 0; k < UNITS_PER_THREAD; k++)
        if (first + k * THREADS < part.size) ((Unit *)part.to)[targets[k]] = loaded[k];
}

template <int capacity> struct regions {
    int count;
    int64_t blocks;
    region parts[capacity];
};

template <int capacity> __global__ void move_regions(const __grid_constant__ regions<capacity> all) {
    FOR_EACH_BLOCK (block, all.blocks) {
        int mine = 0;
        for (int beyond = capacity > 1 ? all.count : 1; beyond - mine > 1;) {
            int middle = (mine + beyond) / 2;
            if (all.parts[middle].first_block <= block)
                mine = middle;
            else
                beyond = middle;
        }
        const region &part = all.parts[mine];
        int64_t first = (block - part.first_block) * UNITS_PER_BLOCK + threadIdx.x;
        // clang-format off
        switch (part.unit) {
        case 16: move_units<pack<uint32_t>>(part, first); break;
        case 8: move_units<uint64_t>(part, first); break;
        case 4: move_units<uint32_t>(part, first); break;
        case 2: move_units<uint16_t>(part, first); break;
        default: move_units<uint8_t>(part, first);
        }
        // clang-format on
    }
}

// Gathers regions, and launches them many at a time. Its user ends with `flush`.
struct mover {
    ib_context *context;
    regions<MOST_REGIONS> waiting = {};

    ib_status flush() {
        grid size = {waiting.blocks};
        ib_status status =
            waiting.count == 1 // a launch with fewer parameters is quicker
                ? launch(context, move_regions<1>, size, regions<1>{1, size.blocks, {waiting.parts[0]}})
                : launch(context, move_regions<MOST_REGIONS>, size, waiting);
        waiting.count = 0, waiting.blocks = 0;
        return status;
    }

    ib_status add(region part) {
        if (!part.size) return IB_OK;
        if (waiting.count == MOST_REGIONS) TRY(flush());
        int64_t unit = part.unit = common_unit((uintptr_t)part.from | (uintptr_t)part.to | part.row_size |
                                               part.from_step | part.to_step);
        part.row_size /= unit, part.size /= unit, part.from_step /= unit, part.to_step /= unit;
        part.first_block = waiting.blocks;
        waiting.blocks += divide_up(part.size, UNITS_PER_BLOCK);
        waiting.parts[waiting.count++] = part;
        return IB_OK;
    }

    // The ragged ends of a long block go apart, so that its middle can move in wide units.
    ib_status add_block(const char *from, char *to, int64_t bytes) {
        int64_t head = bytes < 16 * UNITS_PER_BLOCK ? 0 : (int64_t)(-(uintptr_t)to % 16);
        int64_t tail = bytes < 16 * UNITS_PER_BLOCK ? 0 : (bytes - head) % 16;
        for (int64_t size : {head, bytes - head - tail, tail}) {
            TRY(add({from, to, size, size, 0, 0}));
            from += size, to += size;
        }
        return IB_OK;
    }

    // Queues the copy if it is of rows of bytes, and otherwise launches it.
    ib_status add_copy(stream source, const ib_layout *from, void *target, const ib_layout *to) {
        int64_t count = element_count(to), size = dtype_size(to->dtype);
        if (!count) return IB_OK;
        if (source.data && from->dtype == to->dtype && is_rows(from) && is_rows(to)) {
            if (from->rank == 1 && to->rank == 1)
                return add_block((const char *)source.data, (char *)target, count * size);
            int64_t row = (from->rank == 2 ? from : to)->shape[1];
            auto step = [&](const ib_layout *of) { return (of->rank == 2 ? of->strides[0] : row) * size; };
            if (to->rank == 1 || to->shape[1] == row)
                return add({(const char *)source.data, (char *)target, row * size, count * size, step(from),
                            step(to)});
        }
        if (transposer *kernel = transposer_for(from, to)) {
            transposition job = transposition_of(source.data, from, target);
            return launch(context, kernel, {job.tiles}, job);
        }
        if (size < 4 && from->dtype == to->dtype && is_in_words(source.data, from) &&
            is_in_words(target, to)) {
            in_words wide_from(from), wide_to(to);
            source.at = walk_of(&wide_from.layout), source.value.dtype = IB_INT32;
            return add_copy(source, &wide_from.layout, target, &wide_to.layout);
        }
        stream written = {target, {target, 0, to->dtype}, walk_of(to)};
        if (from->dtype == to->dtype) source.value.dtype = written.value.dtype = integer_like(to->dtype);
        // Converting on the side of the floats rounds once, and lets 0.5 become true.
        ib_dtype type = working_type(written.value.dtype > IB_INT64 ? to->dtype : source.value.dtype);
        auto kernel = type == IB_INT64     ? convert<int64_t>
                      : type == IB_FLOAT64 ? convert<double>
                                           : convert<float>;
        return launch(context, kernel, thread_each(divide_up(count, PACK)), in_packs(source, from),
                      in_packs(written, to), count);
    }

    static bool is_rows(const ib_layout *layout) {
        return (layout->rank == 1 || layout->rank == 2) && layout->strides[layout->rank - 1] == 1;
    }
};

template <class T>
__global__ void count_up(scalar start, scalar step, const __grid_constant__ stream out, int64_t count) {
    FOR_EACH_THREAD (i, count) out.write(i, start.as<T>() + (T)i * step.as<T>());
}
} // namespace

ib_status copy_elements(ib_context *context, const stream &source, const ib_layout *from, void *target,
                        const ib_layout *to) {
    mover copies = {context};
    TRY(copies.add_copy(source, from, target, to));
    return copies.flush();
}

KERNEL(copy) {
    int64_t input_count = plan->layout_count / 2;
    mover copies = {context};
    for (int64_t i = 0; i < input_count; i++) {
        const ib_layout *from = &plan->layouts[2 * i], *to = from + 1;
        char *target = (char *)operands[input_count] + plan->attributes[i] * dtype_size(to->dtype);
        TRY(copies.add_copy(stream_at(plan, operands, i, from), from, target, to));
    }
    return copies.flush();
}

KERNEL(assign) {
    const ib_layout *from = plan->layouts, *to = from + 1;
    return copy_elements(context, stream_at(plan, operands, 1, from), from, operands[2], to);
}

// Operands: some sources, and then as many targets. Attributes: how many, and then the bytes of each.
KERNEL(copy_blocks) {
    const int64_t count = plan->attributes[0], *sizes = plan->attributes + 1;
    mover copies = {context};
    for (int64_t i = 0; i < count; i++)
        TRY(copies.add_block((const char *)operands[i], (char *)operands[count + i], sizes[i]));
    return copies.flush();
}

KERNEL(zero) {
    int64_t bytes = element_count(plan->layouts) * dtype_size(plan->layouts->dtype);
    return checked(context, cudaMemsetAsync(operands[plan->attributes[0]], 0, bytes, stream_of(context)));
}

KERNEL(arange) {
    ib_dtype type = plan->layouts[0].dtype;
    int64_t count = element_count(&plan->layouts[2]);
    return launch(context, type == IB_INT64 ? count_up<int64_t> : count_up<double>, thread_each(count),
                  scalar_at(plan, operands, 0, type), scalar_at(plan, operands, 1, type),
                  stream_at(plan, operands, 2, &plan->layouts[2]), count);
}
