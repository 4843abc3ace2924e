#pragma once
#include "kernel.h"

// to[c * to_step + r] = from[r * from_step + c], for elements of 4 or 8 bytes.
void transpose(void *to, int64_t to_step, const void *from, int64_t from_step, int64_t rows, int64_t columns,
               int64_t element_size);
