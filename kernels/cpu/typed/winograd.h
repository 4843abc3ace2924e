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

// Sixteen matrices (tiles, channels). The steps avoid multiples that would crowd into a few cache sets.
typedef struct {
    int64_t tile_step, plane_step;
} planes;

INLINE planes planes_of(int64_t tiles, int64_t channels) {
    int64_t tile_step = uncrowded(round_up(channels, LANES));
    return (planes){tile_step, uncrowded(round_up(tiles * tile_step, LINE))};
}

void transform_patches(const slabs *source, const real *buffer, int64_t first, int64_t count, real *to,
                       planes shape);

// Follows a slab's tiles through the images that they cover.
typedef struct {
    int64_t height, width, channels, image, y, x;
} tile_walk;

INLINE int64_t tile_offset(const tile_walk *at) {
    return ((at->image * at->height + at->y) * at->width + at->x) * at->channels;
}

// An odd size leaves the last tiles hanging over the edge.
INLINE bool tile_covers(const tile_walk *at, int i, int j) {
    return at->y + i < at->height && at->x + j < at->width;
}

INLINE void next_tile(tile_walk *at) {
    if ((at->x += 2) < at->width) return;
    at->x = 0;
    if ((at->y += 2) < at->height) return;
    at->y = 0;
    at->image++;
}
