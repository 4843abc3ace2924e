// Special functions that the C library lacks. They are computed in double, whatever the dtype.
#pragma once
#include "scalar_math.h"

// Halley's method, from Winitzki's closed-form estimate, which is good to about three digits.
RARE double inverse_erf(double y) {
    double size = fabs(y);
    if (!(size < 1)) return size == 1 ? y * INFINITY : NAN;
    double log_rest = log1p(-size) + log1p(size), middle = 4.3307 + log_rest / 2;
    double x = size < 1e-4 ? size : sqrt(sqrt(middle * middle - log_rest / 0.147) - middle);
    for (int round = 0; round < 3; round++) {
        double excess = size < 0.5 ? erf(x) - size : (1 - size) - erfc(x);
        double step = excess / (1.1283791670955126 * exp(-x * x));
        x -= step / (1 + x * step);
    }
    return copysign(x, y);
}

// The sum of (x + k)^-(n + 1) over k = 0, 1, 2..., for x > 0; for n = 0, less its divergent part.
// The first terms are added one by one, and the Euler-Maclaurin formula gives the rest.
RARE double inverse_power_sum(double x, double n) {
    static const double bernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6};
    double total = 0;
    for (; x < 15 + n; x++) total += pow(x, -n - 1);
    double term = pow(x, -n);
    total += (n ? term / n : -log(x)) + term / (2 * x);
    for (int k = 1; k <= 7; k++) {
        term *= (k > 1 ? n + 2 * k - 2 : 1) * (n + 2 * k - 1) / ((2 * k - 1) * 2 * k * x * x);
        total += bernoulli[k - 1] * term;
    }
    return total;
}

// Derivative n + 1 of log-gamma. A negative x is reflected, since the sum over all integers is periodic.
RARE double polygamma_real(double x, double n) {
    double sign = fmod(n, 2.) ? 1 : -1, part = x - floor(x);
    if (x < 0 && !(part > 0)) return n ? sign * INFINITY : NAN;
    double total = inverse_power_sum(x < 0 ? part : x, n);
    if (x < 0) total += sign * (inverse_power_sum(1 - part, n) - inverse_power_sum(1 - x, n));
    return sign * tgamma(n + 1) * total;
}
