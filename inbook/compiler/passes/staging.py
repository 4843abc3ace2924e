"""Moves the host's work ahead of the GPU's, where it can go, so that the GPU's becomes a few long graphs."""

from inbook.compiler.program import Program


def gather_gpu_work(program: Program) -> None:
    """Stages alternate: even ones are the host's, with the copies between devices, and odd ones the GPU's."""
    if not program.uses_gpu:
        return
    read: dict[object, int] = {}
    written: dict[object, int] = {}
    stages, floor, latest = {}, 0, 0
    for instruction in program.instructions:
        reads = [operand.buffer.memory for operand in instruction.reads()]
        writes = [operand.buffer.memory for operand in instruction.writes()]
        awaited = [*(written.get(x, 0) for x in (*reads, *writes)), *(read.get(x, 0) for x in writes)]
        stage = max([latest if instruction.error else floor, *awaited])
        stages[instruction] = stage = stage + (stage % 2 != instruction.is_for_gpu)
        latest = max(latest, stage)
        if instruction.error:  # nothing may pass a check
            floor = stage
        read |= {memory: max(stage, read.get(memory, 0)) for memory in reads}
        written |= dict.fromkeys(writes, stage)
    program.instructions.sort(key=stages.__getitem__)
