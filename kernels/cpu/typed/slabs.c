#include "slabs.h"

enum {
    BUFFER_BYTES = 160 << 10, // a part of the second-level cache
    MOST_WINDOWS = 1024,
    FEWEST_WINDOWS = 96, // fewer would not repay reading the weights
    SLABS_WANTED = 16,

};

static int64_t covered(const window_axis *axis, int64_t windows) {
    return (windows - 1) * axis->step + axis->extent;
}

ib_status plan_slabs(ib_context *context, slabs *all) {
    const window_axis *y = &all->y, *x = &all->x;
    all->pixel_step = uncrowded(all->channels);
    all->row_step = covered(x, x->windows) * all->pixel_step;

    int64_t fitting = BUFFER_BYTES / sizeof(real) / (all->pixel_step * y->step * x->step);
    int64_t shared = all->batch * y->windows * x->windows / SLABS_WANTED;
    int64_t windows = larger(divide_up(FEWEST_WINDOWS, smaller(2, y->step * x->step)),
                             smaller(MOST_WINDOWS, smaller(fitting, shared)));
    windows = smaller(windows, 1 + 64 * fitting); // windows far apart would bring all that lies between
    all->slab_rows = even_part(y->windows, divide_up(windows, x->windows));
    all->slab_images = even_part(all->batch, larger(1, windows / (y->windows * x->windows)));
    all->slab_windows = all->slab_images * all->slab_rows * x->windows;
    all->count = divide_up(all->batch, all->slab_images) * divide_up(y->windows, all->slab_rows);
    all->image_step = covered(y, all->slab_rows) * all->row_step;
    all->buffer_size =
        round_up(all->slab_images * all->image_step, LINE) + LINE; // room to read whole vectors

    int64_t *corner = all->corners = scratch(context, all->slab_windows * sizeof(int64_t));
    if (!corner) return IB_OUT_OF_MEMORY;
    for (int64_t image = 0; image < all->slab_images; image++)
        for (int64_t row = 0; row < all->slab_rows; row++)
            for (int64_t column = 0; column < x->windows; column++)
                *corner++ = image * all->image_step + row * y->step * all->row_step +
                            column * x->step * all->pixel_step;
    return IB_OK;
}

static void load_row(const slabs *all, int64_t image, int64_t y, real *to) {
    int64_t width = covered(&all->x, all->x.windows), step = all->pixel_step, channels = all->channels;
    int64_t first = larger(0, -all->x.origin), end = smaller(width, all->x.size - all->x.origin);
    if (y < 0 || y >= all->y.size || first >= end) {
        memset(to, 0, all->row_step * sizeof(real));
        return;
    }
    const real *from =
        all->images + ((image * all->y.size + y) * all->x.size + all->x.origin + first) * channels;
    memset(to, 0, first * step * sizeof(real));
    if (step == channels)
        memcpy(to + first * step, from, (end - first) * channels * sizeof(real));
    else
        for (int64_t x = first; x < end; x++, from += channels) copy_reals(to + x * step, from, channels);
    memset(to + end * step, 0, (width - end) * step * sizeof(real));
}

slab load_slab(const slabs *all, int64_t index, real *buffer) {
    int64_t bands = divide_up(all->y.windows, all->slab_rows);
    int64_t image = index / bands * all->slab_images, row = index % bands * all->slab_rows;
    int64_t images = smaller(all->slab_images, all->batch - image);
    int64_t rows = smaller(all->slab_rows, all->y.windows - row);
    for (int64_t i = 0; i < images; i++)
        for (int64_t y = 0; y < covered(&all->y, rows); y++)
            if (all->y.extent >= all->y.step ||
                y % all->y.step < all->y.extent) // or else the stride skips it
                load_row(all, image + i, all->y.origin + row * all->y.step + y,
                         buffer + i * all->image_step + y * all->row_step);
    int64_t end = smaller(all->y.size, larger(0, all->y.origin + row * all->y.step + covered(&all->y, rows)));
    return (slab){image, row, images * rows * all->x.windows,
                  all->images + ((image + images - 1) * all->y.size + end) * all->x.size * all->channels};
}
