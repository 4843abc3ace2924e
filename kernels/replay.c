// Runs a compiled step: a list of kernel calls, whose operands are places in a few blocks of memory.
#include "cpu/chain.h"
#include "cpu/runtime/system.h"

enum { ARENA = 1 };

int64_t ib_clock(void) { return clock_nanoseconds(); }

static int run_instruction(ib_context *context, const ib_program *program,
                           const ib_instruction *instruction) {
    void **operands = program->operands;
    for (int64_t i = 0; i < instruction->operand_count + instruction->epilogue_operand_count; i++) {
        ib_place place = instruction->places[i];
        operands[i] = place.block ? program->blocks[place.block] + place.offset : NULL;
    }
    chain after = {instruction->epilogue, operands + instruction->operand_count};
    context->epilogue = after.plan ? &after : NULL;
    context->kept = instruction->kept;
    int status = instruction->kernel(context, instruction->plan, operands);
    context->kept = NULL;
    if (status && instruction->kept) instruction->kept->packed_for = 0;
    // A kernel leaves the epilogue untaken where its results don't come in runs.
    if (take_epilogue(context) && !status) status = run_whole_chain(context, &after);
    return status;
}

int ib_replay(ib_context *context, ib_program *program) {
    // The arena comes from the cache for each replay, so programs that take turns share its memory.
    char *arena = program->blocks[ARENA] = ib_allocate(program->arena_bytes);
    program->done = 0;
    if (!arena) {
        context->fault_value = program->arena_bytes;
        return IB_OUT_OF_MEMORY;
    }
    int status = IB_OK;
    for (; program->done < program->count; program->done++) {
        if (program->times) program->times[program->done] = ib_clock();
        if ((status = run_instruction(context, program, &program->instructions[program->done]))) break;
    }
    if (program->times) program->times[program->done] = ib_clock();
    ib_release(arena);
    return status;
}
