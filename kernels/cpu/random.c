// Random numbers that match PyTorch's CPU generator draw for draw: the Mersenne Twister MT19937
// (Matsumoto and Nishimura, 1998), turned into each distribution by the same steps.
// Operands: the generator's state, the distribution's parameters, then a contiguous out.
#include "shared/conversions.h"
#include "stream.h"

enum { WORDS = 624, MIDDLE = 397 };

typedef struct {
    uint64_t seed;
    uint32_t words[WORDS];
    uint32_t position;
    uint32_t has_spare_normal; // Box-Muller makes two at a time
    double spare_normal;
} twister;

_Static_assert(sizeof(twister) == 2520, "STATE_BYTES in inbook/ops/generator.py");

INLINE uint32_t twisted(uint32_t word, uint32_t next, uint32_t far) {
    uint32_t joined = (word & 0x80000000u) | (next & 0x7fffffffu);
    return far ^ (joined >> 1) ^ (joined & 1 ? 0x9908b0dfu : 0);
}

static void refill(twister *state) {
    uint32_t *w = state->words;
    for (int i = 0; i < WORDS - MIDDLE; i++) w[i] = twisted(w[i], w[i + 1], w[i + MIDDLE]);
    for (int i = WORDS - MIDDLE; i < WORDS - 1; i++) w[i] = twisted(w[i], w[i + 1], w[i + MIDDLE - WORDS]);
    w[WORDS - 1] = twisted(w[WORDS - 1], w[0], w[MIDDLE - 1]);
    state->position = 0;
}

INLINE uint32_t draw32(twister *state) {
    if (state->position >= WORDS) refill(state);
    uint32_t x = state->words[state->position++];
    x ^= x >> 11;
    x ^= (x << 7) & 0x9d2c5680u;
    x ^= (x << 15) & 0xefc60000u;
    return x ^ (x >> 18);
}

INLINE uint64_t draw64(twister *state) {
    uint64_t high = draw32(state);
    return high << 32 | draw32(state);
}

INLINE float unit_float(twister *state) { return (float)(draw32(state) & 0xffffff) * 0x1p-24f; }
INLINE double unit_double(twister *state) { return (double)(draw64(state) & ((1ULL << 53) - 1)) * 0x1p-53; }

// Parameter: the seed.
KERNEL(seed) {
    (void)plan;
    twister *state = operands[0];
    *state = (twister){.seed = *(uint64_t *)operands[1], .position = WORDS};
    state->words[0] = (uint32_t)state->seed;
    for (uint32_t i = 1; i < WORDS; i++)
        state->words[i] = 1812433253u * (state->words[i - 1] ^ (state->words[i - 1] >> 30)) + i;
    return IB_OK;
}

// Fills the last operand, a block at a time, with `draw` evaluated in the given field's type.
#define FILL(field, type, draw)                                                                              \
    do {                                                                                                     \
        stream out = {&plan->layouts[plan->layout_count - 1], operands[plan->layout_count - 1], type};       \
        block_buffer values;                                                                                 \
        for (int64_t start = 0, total = element_count(out.layout); start < total; start += BLOCK) {          \
            int64_t count = smaller(BLOCK, total - start);                                                   \
            for (int64_t i = 0; i < count; i++) values.field[i] = draw;                                      \
            stream_write(&out, start, count, &values);                                                       \
        }                                                                                                    \
    } while (0)

// Rounding may land on the upper bound, which the interval leaves out.
INLINE float uniform_below(float unit, float low, float high, ib_dtype dtype) {
    float value = fmaf(unit, high - low, low);
    bool at_bound = dtype == IB_FLOAT16    ? to_float16(value) == to_float16(high)
                    : dtype == IB_BFLOAT16 ? to_bfloat16(value) == to_bfloat16(high)
                                           : value == high;
    return at_bound ? low : value;
}

// Parameters: low, high.
KERNEL(uniform) {
    double low = number(operands[1]), high = number(operands[2]);
    ib_dtype dtype = plan->layouts[3].dtype;
    if (dtype == IB_FLOAT64)
        FILL(f64, IB_FLOAT64, fma(unit_double(operands[0]), high - low, low));
    else
        FILL(f32, IB_FLOAT32, uniform_below(unit_float(operands[0]), (float)low, (float)high, dtype));
    return IB_OK;
}

static const double TURN = 6.283185307179586;

static double one_normal(twister *state) {
    state->has_spare_normal = !state->has_spare_normal;
    if (!state->has_spare_normal) return state->spare_normal;
    double angle = TURN * unit_double(state), radius = sqrt(-2 * log1p(-unit_double(state)));
    state->spare_normal = radius * sin(angle);
    return radius * cos(angle);
}

// Draws uniforms for the whole tensor, then turns each sixteen into normals, the first eight giving
// radii and the rest angles. A ragged end is drawn again as one more sixteen.
#define NORMALS_BY_SIXTEENS(name, Type, unit)                                                                \
    static void name##_sixteen(Type *x, Type mean, Type deviation) {                                         \
        for (int j = 0; j < 8; j++) {                                                                        \
            Type radius = LIBM(sqrt, mean, -2 * LIBM(log, mean, 1 - x[j])), angle = (Type)TURN * x[j + 8];   \
            x[j] = radius * LIBM(cos, mean, angle) * deviation + mean;                                       \
            x[j + 8] = radius * LIBM(sin, mean, angle) * deviation + mean;                                   \
        }                                                                                                    \
    }                                                                                                        \
    static void name(twister *state, Type *x, int64_t count, Type mean, Type deviation) {                    \
        for (int64_t i = 0; i < count; i++) x[i] = unit(state);                                              \
        for (int64_t i = 0; i + 16 <= count; i += 16) name##_sixteen(x + i, mean, deviation);                \
        if (count % 16 == 0) return;                                                                         \
        for (int64_t i = count - 16; i < count; i++) x[i] = unit(state);                                     \
        name##_sixteen(x + count - 16, mean, deviation);                                                     \
    }

NORMALS_BY_SIXTEENS(normal_floats, float, unit_float)
NORMALS_BY_SIXTEENS(normal_doubles, double, unit_double)

// Parameters: mean, standard deviation. Attribute: whether to draw by sixteens.
KERNEL(normal) {
    double mean = number(operands[1]), deviation = number(operands[2]);
    int64_t size = element_count(&plan->layouts[3]);
    if (!plan->attributes[0])
        FILL(f64, IB_FLOAT64, one_normal(operands[0]) * deviation + mean);
    else if (plan->layouts[3].dtype == IB_FLOAT64)
        normal_doubles(operands[0], operands[3], size, mean, deviation);
    else
        normal_floats(operands[0], operands[3], size, (float)mean, (float)deviation);
    return IB_OK;
}

// Parameters: the lowest and the highest integer, both included.
KERNEL(random_integers) {
    uint64_t low = *(uint64_t *)operands[1], range = *(uint64_t *)operands[2] - low + 1;
    if (range == 0) // all 2^64 of them
        FILL(i64, IB_INT64, (int64_t)draw64(operands[0]));
    else if (range >= 1 << 28)
        FILL(i64, IB_INT64, (int64_t)(low + draw64(operands[0]) % range));
    else
        FILL(i64, IB_INT64, (int64_t)(low + draw32(operands[0]) % (uint32_t)range));
    return IB_OK;
}

KERNEL(randperm) {
    int64_t *order = operands[1], count = element_count(&plan->layouts[1]);
    bool wide = count >= UINT32_MAX / 20; // where 32 bits would be visibly biased
    for (int64_t i = 0; i < count; i++) order[i] = i;
    for (int64_t i = 0; i < count - 1; i++) {
        int64_t other =
            i + (int64_t)((wide ? draw64(operands[0]) : draw32(operands[0])) % (uint64_t)(count - i));
        int64_t held = order[i];
        order[i] = order[other];
        order[other] = held;
    }
    return IB_OK;
}
