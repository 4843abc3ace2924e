// Max and average pooling of channels-last images. See cpu/typed/pooling.c for the plans.
// Each thread writes a few channels of one pixel. A gradient gathers from the windows over its pixel, so it
// needs no atomics.
#include "few.cuh"
#include "merging.cuh"

// Divides what isn't negative by multiplying (Granlund and Montgomery, 1994), since a GPU has no divider.
struct divisor {
    int64_t value;
    uint32_t multiplier, shift;

    divisor(int64_t given = 1) : value(given), multiplier(0), shift(0) {
        while (shift < 31 && (int64_t)1 << shift < value) shift++;
        if (value <= INT32_MAX) multiplier = (uint32_t)(((((uint64_t)1 << shift) - value) << 32) / value + 1);
    }

    __device__ int64_t into(int64_t n) const {
        if ((n | value) > INT32_MAX) return slowly(n, value);
        return (__umulhi((uint32_t)n, multiplier) + (uint32_t)n) >> shift;
    }

    // Divides `n` in place, and returns the remainder.
    __device__ int64_t take_from(int64_t &n) const {
        int64_t whole = n;
        n = into(n);
        return whole - n * value;
    }

    static __device__ __noinline__ int64_t slowly(int64_t n, int64_t by) { return n / by; }
};

// `count` places along an axis. Those of a window are a dilation apart, and `padded` counts its padding too.
struct span {
    int first, count;
    int64_t padded;
};

struct pool_axis {
    divisor input, out, stride, dilation;
    int64_t reach, padding; // a window's length with its gaps, or 0 if it is adaptive

    __device__ span window(int64_t place) const {
        if (!reach) {
            int64_t first = out.into(place * input.value), end = out.into((place + 1) * input.value - 1) + 1;
            return {(int)first, (int)(end - first), end - first};
        }
        int64_t first = place * stride.value - padding, end = first + reach, step = dilation.value;
        int64_t padded = smaller(end, input.value + padding) - first; // ceil_mode's overhang never counts
        if (first < 0) first += dilation.into(step - 1 - first) * step;
        return {(int)first, (int)dilation.into(larger(0, smaller(end, input.value) - first) + step - 1),
                padded};
    }

    // The windows that reach over a place of the input.
    __device__ span windows_over(int64_t place) const {
        int64_t first, end;
        if (reach) {
            first = stride.into(larger(0, place + padding - reach + stride.value));
            end = smaller(stride.into(place + padding) + 1, out.value);
        } else {
            first = input.into(place * out.value), end = input.into((place + 1) * out.value - 1) + 1;
        }
        return {(int)first, (int)(end - first), 0};
    }

    // What every window counts for in an average, or 0 if they differ.
    int64_t common_length(bool counts_padding) const {
        if (!reach) return input.value % out.value ? 0 : input.value / out.value;
        bool overhangs = (out.value - 1) * stride.value + reach > input.value + 2 * padding;
        return overhangs || (padding && !counts_padding) ? 0 : reach;
    }

    __device__ bool skips(int64_t window, int64_t place) const {
        int64_t along = place + padding - window * stride.value;
        return dilation.value > 1 && dilation.take_from(along);
    }
};

struct pool_job {
    pool_axis y, x;
    divisor packs; // in a pixel
    int64_t channels, items, fixed_divisor;
    bool counts_padding, is_packed;
    int team_y, team_x; // threads that share a window, along each axis
    void *input, *out;  // or their gradients
    void *positions;

    __device__ int64_t area(const span &down, const span &across) const {
        return counts_padding ? down.padded * across.padded : (int64_t)down.count * across.count;
    }
    __device__ int64_t area_at(int64_t row, int64_t column) const {
        return area(y.window(row), x.window(column));
    }
};

// `count` channels of one pixel, in images of the given size.
struct item {
    int64_t image, y, x, channel, offset;
    int count;

    __device__ item(const pool_job &job, int64_t index, int most, const divisor &height,
                    const divisor &width) {
        channel = job.packs.take_from(index) * most, offset = index * job.channels + channel;
        x = width.take_from(index), y = height.take_from(index), image = index;
        count = (int)smaller(most, job.channels - channel);
    }
};

template <class real> using position_for = std::conditional_t<sizeof(real) == 4, int32_t, int64_t>;

template <class real> struct maxima {
    real values[FEW<real>];
    few<position_for<real>> where;

    __device__ void start(int first) {
        FOR_FEW (i) {
            if constexpr (std::is_integral_v<real>)
                values[i] = INT64_MIN;
            else
                values[i] = -INFINITY;
            where.at[i] = first;
        }
    }
    // The first of equals wins, or the last NaN.
    __device__ void take(int i, real value, int position) {
        if (value > values[i] || value != value) values[i] = value, where.at[i] = position;
    }
    __device__ maxima operator+(const maxima &other) const {
        maxima both;
        FOR_FEW (i) {
            const bool is_later = other.where.at[i] > where.at[i];
            both.values[i] = is_later ? values[i] : other.values[i];
            both.where.at[i] = is_later ? where.at[i] : other.where.at[i];
            both.take(i, is_later ? other.values[i] : values[i],
                      (int)(is_later ? other.where.at[i] : where.at[i]));
        }
        return both;
    }
};

template <class real> struct totals {
    real values[FEW<real>];

    __device__ void start(int) {
        FOR_FEW (i) values[i] = 0;
    }
    __device__ void take(int i, real value, int) { values[i] += value; }
    __device__ totals operator+(const totals &other) const {
        totals both;
        FOR_FEW (i) both.values[i] = values[i] + other.values[i];
        return both;
    }
};

template <class T, bool averages> static __global__ void pool(const __grid_constant__ pool_job job) {
    typedef working<T> real;
    int teams = THREADS / (job.team_y * job.team_x), member = threadIdx.x / teams;
    int own_y = member / job.team_x, own_x = member - own_y * job.team_x;
    for (int64_t first = (int64_t)blockIdx.x * teams; first < job.items;
         first += (int64_t)gridDim.x * teams) {
        int64_t index = first + (threadIdx.x & (teams - 1));
        item at(job, smaller(index, job.items - 1), FEW<T>, job.y.out, job.x.out);
        span down = job.y.window(at.y), across = job.x.window(at.x);
        int64_t width = job.x.input.value, corner = down.first * width + across.first;
        const T *image =
            (const T *)job.input + at.image * job.y.input.value * width * job.channels + at.channel;
        std::conditional_t<averages, totals<real>, maxima<real>> found, row;
        found.start((int)corner);
#pragma unroll 1
        for (int64_t y = own_y; y < down.count; y += job.team_y) {
            row = found;
            if (averages) row.start(0); // by rows, so that a large window stays accurate
#pragma unroll 1
            for (int64_t x = own_x; x < across.count; x += 2 * job.team_x) { // two loads in flight
                int64_t position = corner + y * job.y.dilation.value * width + x * job.x.dilation.value;
                bool has_next = x + job.team_x < across.count;
                int64_t next = has_next ? position + job.team_x * job.x.dilation.value : position;
                few<T> two[2];
                load_several<T>(two, at.count, job.is_packed,
                                [&](int n) { return image + (n ? next : position) * job.channels; });
                FOR_FEW (i) {
                    row.take(i, widened(two[0].at[i]), (int)position);
                    if (has_next) row.take(i, widened(two[1].at[i]), (int)next);
                }
            }
            found = averages ? found + row : row;
        }
        found = merged_in_block(found, THREADS, teams);
        if (member || index >= job.items) continue;
        real among = (real)(job.fixed_divisor ? job.fixed_divisor : job.area(down, across));
        few<T> out;
        FOR_FEW (i) out.at[i] = narrowed<T>(averages ? found.values[i] / among : found.values[i]);
        store_few((T *)job.out + at.offset, out, at.count, job.is_packed);
        if constexpr (!averages)
            store_few((position_for<real> *)job.positions + at.offset, found.where, at.count, job.is_packed);
    }
}

template <class T, bool averages> static __global__ void gather(const __grid_constant__ pool_job job) {
    typedef working<T> real;
    FOR_EACH_THREAD (index, job.items) {
        item at(job, index, FEW<T>, job.y.input, job.x.input);
        span down = job.y.windows_over(at.y), across = job.x.windows_over(at.x);
        real total[FEW<T>] = {};
#pragma unroll 1
        for (int64_t y = down.first; y < down.first + down.count; y++)
#pragma unroll 1
            for (int64_t x = across.first; x < across.first + across.count; x++) {
                if (!averages && (job.y.skips(y, at.y) || job.x.skips(x, at.x))) continue;
                int64_t offset =
                    ((at.image * job.y.out.value + y) * job.x.out.value + x) * job.channels + at.channel;
                const T *from = (const T *)job.out + offset;
                if constexpr (averages) {
                    few<T> incoming = load_few(from, at.count, job.is_packed);
                    real among = (real)(job.fixed_divisor ? job.fixed_divisor : job.area_at(y, x));
                    FOR_FEW (i) total[i] += widened(incoming.at[i]) / among;
                } else {
                    auto where =
                        load_few((const position_for<real> *)job.positions + offset, at.count, job.is_packed);
                    few<T> incoming = load_few(from, at.count, job.is_packed);
                    int position = (int)(at.y * job.x.input.value + at.x);
                    FOR_FEW (i) total[i] += where.at[i] == position ? widened(incoming.at[i]) : 0;
                }
            }
        few<T> out;
        FOR_FEW (i) out.at[i] = narrowed<T>(total[i]);
        store_few((T *)job.input + at.offset, out, at.count, job.is_packed);
    }
}

static pool_axis axis_of(const ib_plan *plan, int d) {
    const int64_t *given = plan->attributes + d;
    int64_t reach = given[0] ? (given[0] - 1) * given[6] + 1 : 0;
    return {
        plan->layouts[0].shape[2 + d], plan->layouts[1].shape[2 + d], given[2], given[6], reach, given[4]};
}

// `written` is the layout of the kernel's result.
template <class T>
static pool_job read_job(const ib_plan *plan, const ib_layout *written, void *input, void *out,
                         void *positions) {
    int64_t channels = written->shape[1], packs = divide_up(channels, FEW<T>);
    pool_job job = {};
    job.y = axis_of(plan, 0), job.x = axis_of(plan, 1);
    job.channels = channels, job.packs = packs, job.items = element_count(written) / channels * packs;
    job.counts_padding = plan->attributes[8], job.fixed_divisor = plan->attributes[9];
    if (!job.fixed_divisor && !positions)
        job.fixed_divisor = job.y.common_length(job.counts_padding) * job.x.common_length(job.counts_padding);
    job.is_packed = can_pack<T>(channels, input, out) && is_aligned(positions);
    job.team_y = job.team_x = 1;
    job.input = input, job.out = out, job.positions = positions;
    return job;
}

// Where the windows are large and too few to fill a card, as in global pooling, threads share each one.
template <class T, bool averages>
static ib_status run_pool(ib_context *context, const ib_plan *plan, void *const *operands) {
    enum { ENOUGH_THREADS = 1 << 17, LARGEST_TEAM = THREADS / 2, FEWEST_PIXELS = 8 };
    pool_job job =
        read_job<T>(plan, &plan->layouts[1], operands[0], operands[1], averages ? nullptr : operands[2]);
    int64_t height = job.y.reach ? plan->attributes[0] : job.y.input.value / job.y.out.value;
    int64_t width = job.x.reach ? plan->attributes[1] : job.x.input.value / job.x.out.value;
    int team = 1;
    for (; team < LARGEST_TEAM && job.items * team < ENOUGH_THREADS &&
           height * width >= 2 * team * FEWEST_PIXELS;
         team *= 2)
        (width / job.team_x > height / job.team_y ? job.team_x : job.team_y) *= 2;
    return launch(context, pool<T, averages>, thread_each(job.items * team), job);
}

template <class T, bool averages>
static ib_status run_gather(ib_context *context, const ib_plan *plan, void *const *operands) {
    pool_job job = read_job<T>(plan, &plan->layouts[0], operands[averages ? 1 : 2], operands[0],
                               averages ? nullptr : operands[1]);
    return launch(context, gather<T, averages>, thread_each(job.items), job);
}

ANY_FLOAT_KERNEL(max_pool) { return run_pool<T, false>(context, plan, operands); }
ANY_FLOAT_KERNEL(max_pool_gradient) { return run_gather<T, false>(context, plan, operands); }
ANY_FLOAT_KERNEL(avg_pool) { return run_pool<T, true>(context, plan, operands); }
ANY_FLOAT_KERNEL(avg_pool_gradient) { return run_gather<T, true>(context, plan, operands); }
// Of integers, only the maximum can be asked for.
REGISTER(max_pool_int64, max_pool_body<int64_t>)
