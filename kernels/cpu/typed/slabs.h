// Cuts a batch of channels-last images into slabs: a few whole images, or a band of one. A slab is
// copied with its padding into a buffer that stays in cache, where every window is a fixed set of
// offsets from its corner, and no tap needs a bounds check.
#pragma once
#include "real.h"

typedef struct {
    int64_t size;    // of the image
    int64_t windows; // how many
    int64_t step;    // between two windows
    int64_t origin;  // where the first window starts; negative in the padding
    int64_t extent;  // from a window's first tap to its last, inclusive
} window_axis;

typedef struct {
    const real *images; // (batch, y.size, x.size, channels)
    int64_t batch, channels;
    window_axis y, x;
    // The rest is worked out by plan_slabs.
    int64_t count, slab_images, slab_rows, slab_windows;
    int64_t pixel_step, row_step, image_step, buffer_size;
    int64_t *corners; // of each window in the buffer
} slabs;

typedef struct {
    int64_t image, row, windows; // where it starts, and how many windows it has
    const real *next;            // the first row of the images that it doesn't cover
} slab;

#define plan_slabs TYPED(plan_slabs)
#define load_slab TYPED(load_slab)

ib_status plan_slabs(ib_context *context, slabs *all);
slab load_slab(const slabs *all, int64_t index, real *buffer);
