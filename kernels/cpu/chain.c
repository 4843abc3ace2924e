#include "chain.h"

#include "stream.h"

enum { REGISTER_BYTES = 2048 };

int ib_find_elementwise(const char *name) {
    for (int op = 0; elementwise_loops[op].name; op++)
        if (strcmp(elementwise_loops[op].name, name) == 0) return op;
    return -1;
}

static bool is_flat(const stream *s) {
    return s->layout->rank == 1 && s->layout->strides[0] == 1 && s->layout->dtype == s->type;
}

void run_chain(const chain *whole, int64_t start, int64_t count, int64_t rows, int64_t step) {
    const ib_plan *plan = whole->plan;
    ib_dtype type = (ib_dtype)plan->attributes[0];
    int64_t read = plan->attributes[1], size = dtype_size(type), block = REGISTER_BYTES / size;
    const chain_link *links = (const chain_link *)(plan->attributes + 3), *end = links + plan->attributes[2];

    _Alignas(64) char buffers[MAX_REGISTERS][REGISTER_BYTES];
    stream streams[MAX_REGISTERS];
    char *flat[MAX_REGISTERS] = {0}; // where an operand can be used as it lies
    const void *values[MAX_REGISTERS];
    for (int64_t i = 0; i < plan->layout_count; i++) {
        streams[i] = (stream){&plan->layouts[i], whole->operands[i], type};
        if (is_flat(&streams[i])) flat[i] = whole->operands[i];
    }
    for (int64_t row = 0; row < rows; row++)
        for (int64_t done = 0; done < count; done += block) {
            int64_t at = start + row * step + done, length = smaller(block, count - done);
            for (int64_t i = 0; i < read; i++)
                if (flat[i])
                    values[i] = flat[i] + at * size;
                else if (at == start || !is_one_value(&streams[i]))
                    values[i] = stream_read(&streams[i], at, length, buffers[i]);
            for (const chain_link *link = links; link < end; link++) {
                const void *inputs[MAX_INPUTS];
                for (int i = 0; i < MAX_INPUTS; i++) inputs[i] = values[link->inputs[i]];
                int64_t result = link->result;
                char *out = flat[result] ? flat[result] + at * size : buffers[result];
                const named_loops *loops = &elementwise_loops[link->op];
                (type == IB_FLOAT32 ? loops->floats : loops->doubles)(length, inputs, out);
                if (result < plan->layout_count && !flat[result])
                    stream_write(&streams[result], at, length, out);
                values[result] = out;
            }
        }
}

static void chain_task(const void *opaque, int64_t task, MAYBE_UNUSED void *workspace) {
    const chain *whole = opaque;
    int64_t start = task * TASK_ELEMENTS;
    run_chain(whole, start, smaller(TASK_ELEMENTS, element_count(whole->plan->layouts) - start), 1, 0);
}

ib_status run_whole_chain(ib_context *context, const chain *whole) {
    int64_t count = divide_up(element_count(whole->plan->layouts), TASK_ELEMENTS);
    return run_tasks(context, (tasks){.run = chain_task, .job = whole, .count = count});
}

KERNEL(chain) { return run_whole_chain(context, &(chain){plan, operands}); }
