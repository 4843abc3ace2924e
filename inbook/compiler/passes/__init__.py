"""Each pass rewrites a program into a quicker or smaller one that gives the same results."""

from inbook.compiler.passes.copies import share_copies
from inbook.compiler.passes.dead import drop_dead
from inbook.compiler.passes.folding import fold_batch_norms
from inbook.compiler.passes.fusion import fuse
from inbook.compiler.passes.in_place import write_in_place
from inbook.compiler.passes.memory import plan_memory
from inbook.compiler.passes.packing import keep_packed_weights
from inbook.compiler.passes.staging import gather_gpu_work
from inbook.compiler.program import Program

PASSES = (
    drop_dead,
    share_copies,
    fold_batch_norms,
    keep_packed_weights,
    gather_gpu_work,
    fuse,
    write_in_place,
    plan_memory,
)


def optimised(program: Program) -> Program:
    for rewrite in PASSES:
        rewrite(program)
    return program
