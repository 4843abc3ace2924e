// Winograd's F(2x2, 3x3) convolution (as in Lavin and Gray, 2016): 16 multiplications for each 2x2
// tile of the output, where sliding the filter takes 36.
//
//     tile = A' [ (G filter G') * (B' patch B) ] A
//
// The patch is the 4x4 input under the tile. Summed over channels, each of the 16 elementwise
// products is a matrix product: a "plane". The transforms only add and halve, so accuracy is about
// that of the direct sum, and a NaN reaches just the outputs that it would anyway.
#pragma once
#include "convolution.h"
#include "tile.h"

enum { PLANES = 16 };

#define winograd_pass TYPED(winograd_pass)
#define winograd_weight_gradient TYPED(winograd_weight_gradient)
#define transform_patches TYPED(transform_patches)

// With few channels the transforms cost more than they save, and with few tiles so do the filters'.
INLINE bool suits_winograd(const convolution *conv) {
    const conv_axis *y = &conv->y, *x = &conv->x;
    int64_t tiles = conv->batch * divide_up(y->out, 2) * divide_up(x->out, 2);
    return y->kernel == 3 && x->kernel == 3 && y->stride == 1 && x->stride == 1 && y->dilation == 1 &&
           x->dilation == 1 && conv->groups == 1 && smaller(conv->inputs, conv->outputs) >= 12 &&
           tiles >= 96 && smaller(y->out, x->out) >= 2;
}

// The forward pass, or with `backward` the input's gradient from the output's.
ib_status winograd_pass(ib_context *context, const convolution *conv, bool backward, const real *source,
                        const real *weight, const real *bias, real *target);
ib_status winograd_weight_gradient(ib_context *context, const convolution *conv, const real *gradient,
                                   const real *input, real *result);

INLINE window_axis patches_along(int64_t size, int64_t results, int64_t padding) {
    return (window_axis){
        .size = size, .windows = divide_up(results, 2), .step = 2, .origin = -padding, .extent = 4};
}

// A block of transformed tiles is laid out as (vector of channels, plane, tile, lane), with room for
// MOST_TILES. So every step is a constant, and a register tile needs one pointer and no tables: with as
// few as 16 channels to sum over, product.c would spend half its time on reading them.
enum {
    MOST_TILES = 48,
    PLANE_STEP = MOST_TILES * LANES + LINE, // the extra line spreads the planes over the cache's sets
    VECTOR_STEP = (PLANES + 1) * PLANE_STEP // a spare plane lets products take the place of patches
};

INLINE int64_t channel_offset(int64_t channel) { return channel / LANES * VECTOR_STEP + channel % LANES; }
INLINE int64_t block_size(int64_t channels) { return divide_up(channels, LANES) * VECTOR_STEP; }

// A short block stays in the first-level cache, but large filters must then be read again more often.
INLINE int64_t tiles_in_block(int64_t filters, int64_t fewest) {
    return filters > 64 * 64 ? MOST_TILES : filters > 32 * 32 ? MOST_TILES / 2 : fewest;
}

void transform_patches(const slabs *source, const slab *part, const real *buffer, int64_t first,
                       int64_t count, real *to);

// Follows a slab's tiles through the images that they cover.
typedef struct {
    int64_t height, width, channels, y, x, offset;
} tile_walk;

INLINE tile_walk first_tile(tile_walk shape, const slab *part) {
    shape.y = 2 * part->row;
    shape.offset = (part->image * shape.height + shape.y) * shape.width * shape.channels;
    return shape;
}

// An odd size leaves the last tiles hanging over the edge.
INLINE bool tile_covers(const tile_walk *at, int i, int j) {
    return at->y + i < at->height && at->x + j < at->width;
}

INLINE void next_tile(tile_walk *at) {
    at->offset += 2 * at->channels;
    if ((at->x += 2) < at->width) return;
    at->offset += (smaller(2, at->height - at->y) * at->width - at->x) * at->channels;
    at->x = 0;
    if ((at->y += 2) >= at->height) at->y = 0;
}
