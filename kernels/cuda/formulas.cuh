// The list in shared/elementwise_ops.h, as numbers and as functions.
//
// An op must give the same bits alone and in a chain. So the files that include this are compiled with
// -fmad=false, which leaves the compiler no choice of which products to fuse with sums.
#pragma once
#include "packs.cuh"
#include "shared/arithmetic.h"
#include "shared/special.h"

// Whoever includes the list defines OP(name, divides, on_floats, on_integers), and INTEGRAL_OP likewise.
#define FLOATING(name, expression) OP(name, false, expression, 0)
#define INTEGRAL(name, expression) INTEGRAL_OP(name, false, 0, expression)
#define BY_TYPE(name, on_floats, on_integers) OP(name, false, on_floats, on_integers)
#define DIVISION(name, on_floats, on_integers) OP(name, true, on_floats, on_integers)
#define ANY_TYPE(name, expression) OP(name, false, expression, expression)

// Those that a chain can join come first, and so have the numbers that the CPU gives them.
enum op_number : uint8_t {
#define OP(name, ...) OP_##name,
#define INTEGRAL_OP(...)
#include "shared/elementwise_ops.h"
#undef OP
#undef INTEGRAL_OP
#define OP(...)
#define INTEGRAL_OP(name, ...) OP_##name,
#include "shared/elementwise_ops.h"
#undef OP
#undef INTEGRAL_OP
};

#define INTEGRAL_OP OP

template <int op> struct formula;

#define OP(name, divides, on_floats, on_integers)                                                            \
    template <> struct formula<OP_##name> {                                                                  \
        static constexpr bool is_division = divides;                                                         \
        template <class T>                                                                                   \
        DEVICE T of([[maybe_unused]] T a, [[maybe_unused]] T b, [[maybe_unused]] T c,                        \
                    [[maybe_unused]] T d) {                                                                  \
            if constexpr (std::is_integral_v<T>)                                                             \
                return (T)(on_integers);                                                                     \
            else                                                                                             \
                return (T)(on_floats);                                                                       \
        }                                                                                                    \
    };
#include "shared/elementwise_ops.h"
#undef OP

// The ops on which training spends its time get code of their own. That for all would take minutes to build.
// clang-format off
#define FREQUENT_OPS(X)                                                                                      \
    X(add) X(sub) X(mul) X(div) X(neg) X(square) X(sqrt) X(exp) X(log) X(relu) X(relu_gradient)              \
    X(leaky_relu) X(sigmoid) X(sigmoid_gradient) X(tanh) X(tanh_gradient) X(gelu) X(gelu_gradient)           \
    X(gelu_tanh) X(gelu_tanh_gradient) X(silu) X(silu_gradient)
// clang-format on
#define IS_THE_OP(name) op == OP_##name ||

enum { MAX_INPUTS = 4 };

// Runs one op, as a chain of one link: for any dtypes and strides.
ib_status run_as_chain(ib_context *context, const ib_plan *plan, void *const *operands, op_number op,
                       bool is_division);
