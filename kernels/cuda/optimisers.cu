// Optimiser updates, of many parameters to a launch. See cpu/typed/optimisers.c for the plan.
#include "batches.cuh"
#include "few.cuh"
#include "shared/scalar_math.h"

// The shared formulas are written for a type `real`.
template <class real> struct formulas {
#include "shared/updates.h"
};

enum { SETTINGS = formulas<float>::SETTINGS, SLOTS = formulas<float>::SLOTS, SKIP = formulas<float>::SKIP };
enum { PIECE = 8 * THREADS, MOST_COUNTED = 448 };

struct step_counts {
    scalar settings[SETTINGS];
    int64_t count;
    float *steps[MOST_COUNTED];
};

// A launch of its own, so that each step is counted before any block reads it, and each rule, with its powers
// of doubles, is worked out only once.
template <class Optimiser>
static __global__ void count_steps(const __grid_constant__ step_counts given,
                                   typename Optimiser::rule *rules) {
    double settings[SETTINGS];
    UNROLLED
    for (int s = 0; s < SETTINGS; s++) settings[s] = number(given.settings[s]);
    if (settings[SKIP] != 0) return;
    FOR_EACH_THREAD (p, given.count)
        rules[p] = Optimiser::rule_at(settings, given.steps[p] ? ++*given.steps[p] : 0);
}

template <class real> struct parameter {
    real *values;
    const real *gradients;
    real *buffers[3];
    int64_t size;
};

template <class Optimiser, class real>
static __global__ void update(const __grid_constant__ batch<parameter<real>> some,
                              const typename Optimiser::rule *rules, scalar skip) {
    if (number(skip) != 0) return;
    FOR_EACH_BLOCK (block, some.pieces()) {
        int owner = some.owner_of(some.starts[0] + block);
        parameter<real> p = some.tensors[owner];
        typename Optimiser::rule rule = rules[some.first + owner];
        int64_t start = (some.starts[0] + block - some.starts[owner]) * PIECE,
                end = smaller(start + PIECE, p.size);
        uintptr_t addresses = (uintptr_t)p.values | (uintptr_t)p.gradients;
        UNROLLED
        for (int b = 0; b < 3; b++) addresses |= (uintptr_t)p.buffers[b];
        bool is_packed = addresses % sizeof(few<real>) == 0;
#pragma unroll 1
        for (int64_t at = start + threadIdx.x * FEW<real>; at < end; at += THREADS * FEW<real>) {
            int count = (int)(end - at);
            few<real> values = load_few(p.values + at, count, is_packed), buffers[3] = {};
            few<real> gradients = load_few(p.gradients + at, count, is_packed);
            typename formulas<real>::elements held = {values.at, gradients.at, {}, {}};
            UNROLLED
            for (int b = 0; b < Optimiser::BUFFERS; b++) {
                held.buffers[b] = buffers[b].at, held.has[b] = p.buffers[b];
                if (p.buffers[b]) buffers[b] = load_few(p.buffers[b] + at, count, is_packed);
            }
            FOR_FEW (i) Optimiser::update(rule, held, i);
            store_few(p.values + at, values, count, is_packed);
            UNROLLED
            for (int b = 0; b < Optimiser::BUFFERS; b++)
                if (p.buffers[b]) store_few(p.buffers[b] + at, buffers[b], count, is_packed);
        }
    }
}

template <class Optimiser, class real>
static ib_status step(ib_context *context, const ib_plan *plan, void *const *operands) {
    int64_t count = plan->attributes[0];
    void *const *slots = operands + SETTINGS;
    typename Optimiser::rule *rules;
    TRY(scratch(context, &rules, count));
    step_counts given = {};
    for (int s = 0; s < SETTINGS; s++) given.settings[s] = scalar_at(plan, operands, s);
    for (int64_t first = 0; first < count; first += given.count) {
        given.count = smaller(count - first, MOST_COUNTED);
        for (int64_t p = 0; p < given.count; p++) given.steps[p] = (float *)slots[(first + p) * SLOTS + 2];
        TRY(launch(context, count_steps<Optimiser>, {divide_up(given.count, WARP), WARP}, given,
                   rules + first));
    }
    auto parameter_at = [&](int64_t p) {
        real *const *own = (real *const *)slots + p * SLOTS;
        return parameter<real>{own[0], own[1], {own[3], own[4], own[5]}, plan->attributes[1 + p]};
    };
    return in_batches<parameter<real>>(count, PIECE, parameter_at, [&](const batch<parameter<real>> &some) {
        return launch(context, update<Optimiser, real>, {some.pieces()}, some, rules, given.settings[SKIP]);
    });
}

#define OPTIMISER(name, buffers)                                                                             \
    template <class real> struct name {                                                                      \
        enum { BUFFERS = buffers };                                                                          \
        typedef typename formulas<real>::name##_rule rule;                                                   \
        DEVICE rule rule_at(const double *settings, double step) {                                           \
            return formulas<real>::name##_rule_at(settings, step);                                           \
        }                                                                                                    \
        DEVICE void update(const rule &r, const typename formulas<real>::elements &e, int i) {               \
            formulas<real>::name##_update(r, e, i);                                                          \
        }                                                                                                    \
    };                                                                                                       \
    FLOATING_KERNEL(name) { return step<name<real>, real>(context, plan, operands); }

OPTIMISER(sgd, 1)
OPTIMISER(adam, 3)
OPTIMISER(rmsprop, 3)
OPTIMISER(adagrad, 1)
OPTIMISER(adadelta, 2)
