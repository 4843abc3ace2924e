#include "cuda_bf16.h"
#include "cuda_fp16.h"
#define SCALAR static inline
#include "shared/conversions.h"

float __half2float(__half value) { return from_float16(value.bits); }
__half __float2half_rn(float value) { return {to_float16(value)}; }
float __bfloat162float(__nv_bfloat16 value) { return from_bfloat16(value.bits); }
__nv_bfloat16 __float2bfloat16_rn(float value) { return {to_bfloat16(value)}; }
