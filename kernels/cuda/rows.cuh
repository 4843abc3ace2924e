// For kernels that work along contiguous rows. A team of threads, from one to a whole block, holds a tile in
// its registers. That is a whole row unless the row is very long, so most rows are read just once.
#pragma once
#include "across.cuh"
#include "few.cuh"
#include "merging.cuh"

enum { PACKS_HELD = 4, LARGEST_TEAM = 512 };
template <class real> constexpr int HELD = PACKS_HELD * FEW<real>; // elements, by each thread

#define FOR_HELD(e)                                                                                          \
    UNROLLED                                                                                                 \
    for (int e = 0; e < HELD<real>; e++)

// `Summary` is what a kernel must know of a row before it can write any of it. `+` joins those of two tiles.
template <class Summary> struct tiled_rows {
    int64_t rows, length, tiles, blocks; // `tiles` in each row
    int team, teams;                     // threads in a team, and teams in a block
    bool is_packed;
    stage now;
    Summary *of_tiles, *of_rows;

    grid whole() const { return {blocks, team * teams}; }
};

template <class Summary, class real>
static tiled_rows<Summary> tile_rows(int64_t rows, int64_t length, bool is_packed) {
    int64_t threads = divide_up(length, HELD<real>), tiles = 1;
    int team = 1;
    if (threads > LARGEST_TEAM)
        team = THREADS, tiles = divide_up(threads, THREADS);
    else if (threads > WARP)
        team = (int)round_up(threads, WARP);
    while (team < threads && team < WARP) team *= 2;
    int teams = team > WARP ? 1 : THREADS / team;
    return {rows,    length,  tiles,  divide_up(rows, teams) * tiles, team, teams, is_packed,
            AT_ONCE, nullptr, nullptr};
}

// One thread's view of its team's tile. A team past the last row has an empty one.
// The members are dealt the tile in turn, by packs or else by elements, so their loads coalesce either way.
template <class real> struct tile {
    int64_t row, number, column, start; // `number` within the row; `start` within the whole tensor
    int count, held;                    // elements: the tile's, and this thread's
    int team, member;
    bool is_packed;

    template <class Summary> __device__ tile(const tiled_rows<Summary> &rows, int64_t block) {
        team = rows.team, is_packed = rows.is_packed;
        member = rows.teams > 1 ? threadIdx.x & (team - 1) : threadIdx.x;
        row = rows.tiles > 1 ? block / rows.tiles : block * rows.teams + threadIdx.x / team;
        number = rows.tiles > 1 ? block - row * rows.tiles : 0;
        column = number * team * HELD<real>, start = row * rows.length + column;
        count = row < rows.rows ? (int)smaller(rows.length - column, team * HELD<real>) : 0;
        unsigned dealt = is_packed ? count / FEW<real> : count;
        held = (int)((dealt + team - 1 - member) / team) * (is_packed ? FEW<real> : 1);
    }

    __device__ bool leads() const { return count && !member; }

    // Which of this thread's elements is that of a column, or -1.
    __device__ int held_at(int64_t wanted) const {
        if (wanted < column || wanted >= column + count) return -1;
        unsigned place = (unsigned)(wanted - column), dealt = is_packed ? place / FEW<real> : place,
                 turn = dealt / team;
        if ((int)(dealt - turn * team) != member) return -1;
        return is_packed ? turn * FEW<real> + place % FEW<real> : turn;
    }

    // `from` and `to` point at the tile's start. What lies past its end reads as zero.
    __device__ void load(real (&values)[HELD<real>], const real *from) const {
        if (is_packed) {
            const few<real> *packs = (const few<real> *)from + member;
            UNROLLED
            for (int e = 0; e < HELD<real>; e += FEW<real>, packs += team) {
                few<real> found = {};
                if (e < held) found = *packs;
                FOR_FEW (i) values[e + i] = found.at[i];
            }
        } else {
            from += member;
            FOR_HELD (e) values[e] = e < held ? *from : 0, from += team;
        }
    }

    __device__ void store(real *to, const real (&values)[HELD<real>]) const {
        if (is_packed) {
            few<real> *packs = (few<real> *)to + member;
            UNROLLED
            for (int e = 0; e < HELD<real>; e += FEW<real>, packs += team) {
                few<real> given;
                FOR_FEW (i) given.at[i] = values[e + i];
                if (e < held) *packs = given;
            }
        } else {
            to += member;
            FOR_HELD (e) {
                if (e < held) *to = values[e];
                to += team;
            }
        }
    }

    // Weights for the tile's columns, or ones.
    __device__ void load_weights(real (&values)[HELD<real>], const real *weights) const {
        FOR_HELD (e) values[e] = 1;
        if (weights) load(values, weights + column);
    }

    template <class Combine = plus> __device__ real across_team(real value, Combine combine = {}) const {
        if (team > WARP) return across_block(value, combine);
#pragma unroll 1
        for (int apart = team / 2; apart; apart /= 2)
            value = combine(value, __shfl_xor_sync(ALL_LANES, value, apart));
        return value;
    }

    // Finds the row's summary, from `summarise()`, which gives the tile's. False if that is all for now.
    template <class Summary, class Summarise>
    __device__ bool summarise_row(const tiled_rows<Summary> &rows, Summary &found,
                                  Summarise summarise) const {
        found = rows.now == FINISHING ? rows.of_rows[count ? row : 0] : summarise();
        if (rows.now == SUMMARISING && leads()) rows.of_tiles[row * rows.tiles + number] = found;
        return rows.now != SUMMARISING;
    }
};

template <class Summary> static __global__ void merge_tiles(tiled_rows<Summary> rows) {
    FOR_EACH_BLOCK (row, rows.rows) {
        Summary total =
            total_in_block(rows.tiles, [&](int64_t i) { return rows.of_tiles[row * rows.tiles + i]; });
        if (threadIdx.x == 0) rows.of_rows[row] = total;
    }
}

// If the rows have several tiles, summarises them with the kernel, and leaves `rows` ready for it to finish.
template <class Summary, class Job>
static ib_status summarise_long_rows(ib_context *context, void (*kernel)(tiled_rows<Summary>, Job), grid size,
                                     tiled_rows<Summary> &rows, const Job &job) {
    if (rows.tiles == 1) return IB_OK;
    TRY(scratch(context, &rows.of_tiles, rows.rows * rows.tiles));
    TRY(scratch(context, &rows.of_rows, rows.rows));
    rows.now = SUMMARISING;
    TRY(launch(context, kernel, size, rows, job));
    rows.now = FINISHING;
    return launch(context, merge_tiles<Summary>, {rows.rows, threads_to_total(rows.tiles)}, rows);
}

template <class Summary, class Job>
static ib_status run_rows(ib_context *context, void (*kernel)(tiled_rows<Summary>, Job), grid size,
                          tiled_rows<Summary> rows, const Job &job) {
    TRY(summarise_long_rows(context, kernel, size, rows, job));
    return launch(context, kernel, size, rows, job);
}
