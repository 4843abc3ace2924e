// Random numbers, as a pure function of a key and each element's position.
//
// Dropout's masks are the CPU's; see cpu/typed/dropout.c. The distributions have the operands of
// cpu/random.c, with a key in place of the generator's state, and numbers of their own.
#include "packs.cuh"
#include "shared/philox.h"
#include "sort.cuh"

namespace {
// The random bits for a pack of elements: 32 or 64 for each.
template <class Word> DEVICE pack<Word, PACK> draw(uint64_t key, int64_t counter) {
    if constexpr (sizeof(Word) == 4) {
        philox_words x = philox(key, (uint32_t)counter, (uint32_t)(counter >> 32));
        return {{x.a, x.b, x.c, x.d}};
    } else {
        pack<uint32_t, PACK> high = draw<uint32_t>(key, 2 * counter),
                             low = draw<uint32_t>(key, 2 * counter + 1);
        pack<Word, PACK> words;
#pragma unroll
        for (int k = 0; k < PACK; k++) words.at[k] = (uint64_t)high.at[k] << 32 | low.at[k];
        return words;
    }
}

struct flat_walk {
    __device__ int64_t offset(int64_t position) const { return position; }
};

template <class Stored>
__global__ void drop(const Stored *input, Stored *out, int64_t count, grain lie, scalar its_key,
                     scalar chance) {
    typedef std::conditional_t<std::is_same_v<Stored, double>, double, float> T;
    uint64_t key = its_key.as<int64_t>();
    double probability = chance.as<double>();
    T scale = probability < 1 ? (T)(1 / (1 - probability)) : 0;
    uint32_t threshold = (uint32_t)(probability * UINT32_MAX);
    FOR_EACH_THREAD (i, divide_up(count, PACK)) {
        auto where = spots_of<PACK>(flat_walk{}, lie, i * PACK, count - i * PACK);
        pack<T, PACK> values = read_pack<T>(input, where);
        pack<uint32_t, PACK> words = draw<uint32_t>(key, i);
#pragma unroll
        for (int k = 0; k < PACK; k++) values.at[k] *= words.at[k] >= threshold ? scale : 0;
        write_pack(out, where, values);
    }
}

// Reading the parameters takes arithmetic in float64, which is slow, so a thread of a large job does several
// packs.
grid grid_for(int64_t count) {
    enum { PACKS_PER_THREAD = 8, BLOCKS_TO_FILL_A_CARD = 2048 };
    int64_t blocks = divide_up(count, PACK * THREADS);
    return {smaller(blocks, larger(blocks / PACKS_PER_THREAD, BLOCKS_TO_FILL_A_CARD))};
}

template <class Stored> ib_status dropout(ib_context *context, const ib_plan *plan, void *const *operands) {
    int64_t count = element_count(plan->layouts), bytes = PACK * sizeof(Stored);
    grain lie = is_aligned(operands[0], bytes) && is_aligned(operands[3], bytes) ? PACKED : SCATTERED;
    return launch(context, drop<Stored>, grid_for(count), (const Stored *)operands[0], (Stored *)operands[3],
                  count, lie, scalar_at(plan, operands, 1, IB_INT64), scalar_at(plan, operands, 2));
}

// In [0, 1).
DEVICE float unit_of(uint32_t word) { return (float)(word >> 8) * 0x1p-24f; }
DEVICE double unit_of(uint64_t word) { return (double)(word >> 11) * 0x1p-53; }

template <class T> using word_for = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

// A distribution turns a pack of words into one of values.
template <class T> struct uniform {
    T low, high;
    ib_dtype dtype;

    __device__ T rounded(T x) const {
        return dtype == IB_FLOAT16    ? widened<T>(narrowed<__half>(x))
               : dtype == IB_BFLOAT16 ? widened<T>(narrowed<__nv_bfloat16>(x))
                                      : x;
    }

    // Rounding may land on the upper bound, which the interval leaves out.
    __device__ pack<T, PACK> of(pack<word_for<T>, PACK> words) const {
        pack<T, PACK> values;
#pragma unroll
        for (int k = 0; k < PACK; k++) {
            T value = fma(unit_of(words.at[k]), high - low, low);
            values.at[k] = rounded(value) == rounded(high) ? low : value;
        }
        return values;
    }
};

// Box-Muller. The radius uses all of a word, and is never infinite, so that the tails reach far.
template <class T> struct normal {
    T mean, deviation;
    ib_dtype dtype;

    __device__ pack<T, PACK> of(pack<word_for<T>, PACK> words) const {
        constexpr T word_step = sizeof(T) == 4 ? 0x1p-32 : 0x1p-64;
        pack<T, PACK> values;
#pragma unroll
        for (int k = 0; k < PACK; k += 2) {
            T radius = deviation * sqrt(-2 * log(((T)words.at[k] + (T)0.5) * word_step)), sine, cosine;
            if constexpr (sizeof(T) == 4)
                sincospif(2 * unit_of(words.at[k + 1]), &sine, &cosine);
            else
                sincospi(2 * unit_of(words.at[k + 1]), &sine, &cosine);
            values.at[k] = mean + radius * cosine, values.at[k + 1] = mean + radius * sine;
        }
        return values;
    }
};

template <class T> struct integers {
    T lowest, highest;
    ib_dtype dtype;

    __device__ pack<T, PACK> of(pack<uint64_t, PACK> words) const {
        uint64_t range = (uint64_t)highest - (uint64_t)lowest + 1; // 0 for all 2^64 of them
        pack<T, PACK> values;
#pragma unroll
        for (int k = 0; k < PACK; k++)
            values.at[k] = (T)((uint64_t)lowest + (range ? __umul64hi(words.at[k], range) : words.at[k]));
        return values;
    }
};

template <template <class> class Distribution, class T>
__global__ void fill(scalar its_key, scalar first, scalar second, const __grid_constant__ pack_stream out,
                     int64_t count) {
    uint64_t key = its_key.as<int64_t>();
    Distribution<T> distribution = {first.as<T>(), second.as<T>(), out.elements.value.dtype};
    FOR_EACH_THREAD (i, divide_up(count, PACK))
        out.write(i * PACK, count - i * PACK, distribution.of(draw<word_for<T>>(key, i)));
}

template <template <class> class Distribution, class T>
ib_status sample(ib_context *context, const ib_plan *plan, void *const *operands) {
    auto number = [&](int i) { return scalar_at(plan, operands, i, plan->layouts[i].dtype); };
    int64_t count = element_count(&plan->layouts[3]);
    return launch(context, fill<Distribution, T>, grid_for(count), number(0), number(1), number(2),
                  packs_at(plan, operands, 3, &plan->layouts[3]), count);
}

template <template <class> class Distribution>
ib_status sample_floats(ib_context *context, const ib_plan *plan, void *const *operands) {
    bool is_wide = plan->layouts[3].dtype == IB_FLOAT64;
    return (is_wide ? sample<Distribution, double> : sample<Distribution, float>)(context, plan, operands);
}

// A permutation is the order of some random keys, which are too long to tie often.
__global__ void draw_lots(scalar key, entry *lots, int64_t count) {
    FOR_EACH_THREAD (i, count) {
        pack<uint32_t, PACK> words = draw<uint32_t>(key.as<int64_t>(), i);
        lots[i] = {(int64_t)((uint64_t)words.at[0] << 32 | words.at[1]), i};
    }
}

__global__ void read_lots(const entry *lots, int64_t *order, int64_t count) {
    FOR_EACH_THREAD (i, count) order[i] = lots[i].payload;
}
} // namespace

REGISTER(dropout_float16, dropout<__half>)
REGISTER(dropout_bfloat16, dropout<__nv_bfloat16>)
REGISTER(dropout_float32, dropout<float>)
REGISTER(dropout_float64, dropout<double>)
REGISTER(uniform, sample_floats<uniform>)
REGISTER(normal, sample_floats<normal>)
REGISTER(random_integers, sample<integers, int64_t>)

KERNEL(randperm) {
    int64_t count = element_count(&plan->layouts[1]);
    entry *lots;
    TRY(scratch(context, &lots, count));
    TRY(launch(context, draw_lots, thread_each(count), scalar_at(plan, operands, 0, IB_INT64), lots, count));
    TRY(sort_entries(context, &lots, 1, count, count));
    return launch(context, read_lots, thread_each(count), lots, (int64_t *)operands[1], count);
}
