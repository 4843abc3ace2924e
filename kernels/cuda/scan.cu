// Running sums, products and extremes along rows. See cpu/scan.c for the plan.
//
// Where rows are cut into pieces, a first pass leaves each piece's total. Those are scanned in turn, and a
// second pass starts each piece from the total of those before it.
#include "folding.cuh"

namespace {
template <class T> struct scan_job {
    fold_kind kind;
    cutting cuts;
    pack_stream input, out;
    T *totals; // (rows, pieces), or NULL
};

// A team is a warp or part of one. All take as many steps, since every lane must come to each shuffle.
template <class T> __global__ void scan_pieces(const __grid_constant__ scan_job<T> job, bool is_first_pass) {
    const cutting &cuts = job.cuts;
    const T identity = identity_of<T>(job.kind);
    int lane = threadIdx.x % cuts.lanes, last_lane = threadIdx.x % WARP | (cuts.lanes - 1);
    FOR_EACH_BLOCK (block, cuts.blocks) {
        int64_t team = block * cuts.teams + threadIdx.x / cuts.lanes;
        int64_t piece = cuts.piece_of(team), row = team - piece * cuts.lines,
                start = piece * cuts.piece_length;
        int64_t place = row * cuts.pieces + piece;
        T carried = piece && piece < cuts.pieces && !is_first_pass ? job.totals[place - 1] : identity;
#pragma unroll 1
        for (int done = lane * PACK; done < cuts.piece_length; done += cuts.lanes * PACK) {
            int64_t position = row * cuts.length + start + done, left = cuts.length - start - done;
            pack<T, PACK> values =
                left > 0 ? job.input.template read<T>(position, left) : pack_of<T, PACK>(identity);
#pragma unroll
            for (int k = 1; k < PACK; k++)
                values.at[k] = combined(job.kind, values.at[k - 1], k < left ? values.at[k] : identity);
            T through_mine = values.at[PACK - 1];
#pragma unroll 1
            for (int apart = 1; apart < cuts.lanes; apart *= 2) {
                T earlier = __shfl_up_sync(ALL_LANES, through_mine, apart);
                if (lane >= apart) through_mine = combined(job.kind, earlier, through_mine);
            }
            T before = carried;
            through_mine = carried = combined(job.kind, carried, through_mine);
            if (cuts.lanes > 1) {
                if (T earlier = __shfl_up_sync(ALL_LANES, through_mine, 1); lane) before = earlier;
                carried = __shfl_sync(ALL_LANES, through_mine, last_lane);
            }
            if (is_first_pass || left <= 0) continue;
#pragma unroll
            for (int k = 0; k < PACK; k++) values.at[k] = combined(job.kind, before, values.at[k]);
            job.out.write(position, left, values);
        }
        if (is_first_pass && lane == 0 && piece < cuts.pieces) job.totals[place] = carried;
    }
}

// Only the last launch writes to `out`, and all scratch has been found by then.
template <class T>
ib_status scan_rows(ib_context *context, fold_kind kind, const pack_stream &input, const pack_stream &out,
                    int64_t rows, int64_t length, bool is_across_memory = false) {
    int lanes = is_across_memory ? 1 : power_of_two_for(divide_up(length, PACK), WARP);
    scan_job<T> job = {kind, cut(rows, length, lanes, PACK), input, out, nullptr};
    if (int64_t pieces = job.cuts.pieces; pieces > 1) {
        TRY(scratch(context, &job.totals, rows * pieces));
        TRY(launch(context, scan_pieces<T>, {job.cuts.blocks}, job, true));
        pack_stream totals = flat_packs(job.totals, dtype_of<T>, rows * pieces);
        TRY(scan_rows<T>(context, kind, totals, totals, rows, pieces));
    }
    return launch(context, scan_pieces<T>, {job.cuts.blocks}, job, false);
}

template <fold_kind kind> ib_status scan(ib_context *context, const ib_plan *plan, void *const *operands) {
    const ib_layout *input = plan->layouts, *out = input + 1;
    int64_t length = plan->attributes[0];
    return with_working_type((ib_dtype)plan->attributes[1], [&](auto zero) {
        return scan_rows<decltype(zero)>(context, kind, packs_at(plan, operands, 0, input),
                                         packs_at(plan, operands, 1, out), element_count(out) / length,
                                         length, runs_across_memory(input));
    });
}
} // namespace

ib_status accumulate(ib_context *context, int64_t *values, int64_t count) {
    pack_stream all = flat_packs(values, IB_INT64, count);
    return scan_rows<int64_t>(context, SUM, all, all, 1, count);
}

REGISTER(cumsum, scan<SUM>)
REGISTER(cumprod, scan<PRODUCT>)
REGISTER(cummax, scan<LARGEST>)
REGISTER(cummin, scan<SMALLEST>)
