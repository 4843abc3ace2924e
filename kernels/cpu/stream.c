#include "stream.h"

#include "shared/conversions.h"

// Moves one row between a flat buffer and an operand whose elements lie `step` apart.
typedef void row_mover(void *restrict flat, void *restrict operand, int64_t step, int64_t count);

#define READER(name, Flat, Stored, convert)                                                                  \
    static void name(void *restrict flat, void *restrict operand, int64_t step, int64_t count) {             \
        Flat *to = flat;                                                                                     \
        const Stored *from = operand;                                                                        \
        if (step == 0)                                                                                       \
            for (int64_t i = 0; i < count; i++) to[i] = (Flat)convert(from[0]);                              \
        else if (step == 1)                                                                                  \
            for (int64_t i = 0; i < count; i++) to[i] = (Flat)convert(from[i]);                              \
        else                                                                                                 \
            for (int64_t i = 0; i < count; i++) to[i] = (Flat)convert(from[i * step]);                       \
    }

#define WRITER(name, Flat, Stored, convert)                                                                  \
    static void name(void *restrict flat, void *restrict operand, int64_t step, int64_t count) {             \
        const Flat *from = flat;                                                                             \
        Stored *to = operand;                                                                                \
        if (step == 1)                                                                                       \
            for (int64_t i = 0; i < count; i++) to[i] = (Stored)convert(from[i]);                            \
        else                                                                                                 \
            for (int64_t i = 0; i < count; i++) to[i * step] = (Stored)convert(from[i]);                     \
    }

#define SAME(x) (x)
#define IS_NONZERO(x) ((x) != 0)
#define WHOLE(x) _Generic((x), int64_t: (x), default: truncate_to_int64(x))
#define WHOLE_FLOAT16(x) truncate_to_int64(from_float16(x))
#define WHOLE_BFLOAT16(x) truncate_to_int64(from_bfloat16(x))

// dtype, as stored, then its conversions: to a float, to an integer, and back from either.
#define DTYPES(X)                                                                                            \
    X(BOOL, uint8_t, IS_NONZERO, IS_NONZERO, IS_NONZERO)                                                     \
    X(UINT8, uint8_t, SAME, SAME, WHOLE)                                                                     \
    X(INT8, int8_t, SAME, SAME, WHOLE)                                                                       \
    X(INT16, int16_t, SAME, SAME, WHOLE)                                                                     \
    X(INT32, int32_t, SAME, SAME, WHOLE)                                                                     \
    X(INT64, int64_t, SAME, SAME, WHOLE)                                                                     \
    X(FLOAT16, uint16_t, from_float16, WHOLE_FLOAT16, to_float16)                                            \
    X(BFLOAT16, uint16_t, from_bfloat16, WHOLE_BFLOAT16, to_bfloat16)                                        \
    X(FLOAT32, float, SAME, WHOLE, SAME)                                                                     \
    X(FLOAT64, double, SAME, WHOLE, SAME)

#define DEFINE_MOVERS(name, Stored, to_float, to_integer, back)                                              \
    READER(read_##name##_f32, float, Stored, to_float)                                                       \
    READER(read_##name##_f64, double, Stored, to_float)                                                      \
    READER(read_##name##_i64, int64_t, Stored, to_integer)                                                   \
    READER(read_##name##_own, Stored, Stored, SAME)                                                          \
    WRITER(write_##name##_f32, float, Stored, back)                                                          \
    WRITER(write_##name##_f64, double, Stored, back)                                                         \
    WRITER(write_##name##_i64, int64_t, Stored, back)                                                        \
    WRITER(write_##name##_own, Stored, Stored, SAME)
DTYPES(DEFINE_MOVERS)

#define MOVERS(verb, name) {verb##name##_f32, verb##name##_f64, verb##name##_i64, verb##name##_own},
#define READERS(name, ...) [IB_##name] = MOVERS(read_, name)
#define WRITERS(name, ...) [IB_##name] = MOVERS(write_, name)
static row_mover *const readers[][4] = {DTYPES(READERS)};
static row_mover *const writers[][4] = {DTYPES(WRITERS)};

static void move_rows(row_mover *const movers[][4], const stream *s, int64_t start, int64_t count,
                      char *flat) {
    const ib_layout *layout = s->layout;
    int seen_as = s->type == IB_FLOAT32 ? 0 : s->type == IB_FLOAT64 ? 1 : s->type == IB_INT64 ? 2 : 3;
    row_mover *move = movers[layout->dtype][seen_as];
    int64_t step = layout->strides[layout->rank - 1];
    int64_t stored_size = dtype_size(layout->dtype), flat_size = dtype_size(s->type);
    cursor at;
    for (cursor_seek(&at, layout, start); count > 0; cursor_next_row(&at, layout)) {
        int64_t run = smaller(count, cursor_left_in_row(&at, layout));
        move(flat, (char *)s->data + at.offset * stored_size, step, run);
        flat += run * flat_size;
        count -= run;
    }
}

void *stream_in_place(const stream *s, int64_t start, int64_t count) {
    const ib_layout *layout = s->layout;
    if (layout->dtype != s->type || layout->strides[layout->rank - 1] != 1) return NULL;
    cursor at;
    cursor_seek(&at, layout, start);
    return count <= cursor_left_in_row(&at, layout) ? (char *)s->data + at.offset * dtype_size(s->type)
                                                    : NULL;
}

const void *stream_read(const stream *s, int64_t start, int64_t count, void *buffer) {
    const void *in_place = stream_in_place(s, start, count);
    if (in_place) return in_place;
    move_rows(readers, s, start, count, buffer);
    return buffer;
}

void stream_write(const stream *s, int64_t start, int64_t count, const void *values) {
    move_rows(writers, s, start, count, (char *)values);
}
