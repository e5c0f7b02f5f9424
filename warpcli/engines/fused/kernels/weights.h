// The weights of a kernel's K taps, for a position a fraction `t` past its middle.
#pragma once

#include "padded_image.h"

// Keys' cubics differ in `a`, their slope one sample from the middle.
inline bool is_keys(Kernel kernel) { return kernel == Kernel::cubic || kernel == Kernel::catmull_rom; }
inline double keys_slope(Kernel kernel) { return kernel == Kernel::cubic ? -0.75 : -0.5; }

template <class F>
inline void keys_weights(F a, F t, F* w) {
    const F s = 1 - t;
    w[0] = a * t * s * s;
    w[1] = ((a + 2) * t - (a + 3)) * t * t + 1;
    w[2] = ((a + 2) * s - (a + 3)) * s * s + 1;
    w[3] = a * s * t * t;
}

// sin(x) / x by its series, which vectorises where a call to sin does not. Good for |x| <= pi.
template <class F, int TERM = 1>
inline F sinc_series(F squared) {
    if constexpr (TERM > (sizeof(F) == 4 ? 8 : 14))
        return 1;
    else
        return 1 - squared * F(1.0 / (2 * TERM * (2 * TERM + 1))) * sinc_series<F, TERM + 1>(squared);
}

// The six sines of the first factor differ only in sign, so they cancel on dividing by the sum;
// t (1 - t) stands in for them, which leaves no 0 / 0 at whole positions. ITK does not divide, so
// there the sine is put back.
template <class F, bool NORMALISED>
inline void lanczos_weights(F t, F* w) {
    const F s = 1 - t, third = F(3.14159265358979323846 / 3);
    const auto window = [&](F distance) { return sinc_series(third * distance * third * distance); };
    w[0] = window(2 + t) * t * s / (2 + t);
    w[1] = -window(1 + t) * t * s / (1 + t);
    w[2] = window(t) * s;
    w[3] = window(s) * t;
    w[4] = -window(1 + s) * t * s / (1 + s);
    w[5] = window(2 + s) * t * s / (2 + s);
    if constexpr (NORMALISED) {
        const F sum = w[0] + w[1] + w[2] + w[3] + w[4] + w[5];
        for (int k = 0; k < 6; ++k) w[k] /= sum;
    } else {
        const F sine = window(3 * std::min(t, s)) / std::max(t, s);  // sin(pi t) / (pi t s)
        for (int k = 0; k < 6; ++k) w[k] *= sine;
    }
}

// Each degree from the one below (Cox and de Boor). Two taps are the linear kernel.
template <class F, int K>
inline void bspline_weights(F t, F* w) {
    if constexpr (K == 1) {
        w[0] = 1;
    } else {
        F lower[K - 1];
        bspline_weights<F, K - 1>(t, lower);
        for (int k = 0; k < K; ++k) {
            const F rising = k > 0 ? (t + F(K - 1 - k)) * lower[k - 1] : 0;
            const F falling = k < K - 1 ? (F(k + 1) - t) * lower[k] : 0;
            w[k] = (rising + falling) * F(1.0 / (K - 1));
        }
    }
}

// For 4, 6 and 8 taps: an o-MOMS is the sum of these multiples of the B-spline and of its even derivatives.
constexpr double OMOMS_MULTIPLES[3][4] = {{1, 1.0 / 42}, {1, 1.0 / 33, 1.0 / 7920}, {1, 1.0 / 30, 1.0 / 4680, 1.0 / 3603600}};

// A B-spline's second derivative is the second difference of the one with two taps fewer.
template <class F, int K, int TERM = 0>
inline void omoms_weights(F t, F* w) {
    constexpr int TAPS = K - 2 * TERM;
    bspline_weights<F, TAPS>(t, w);
    for (int k = 0; k < TAPS; ++k) w[k] *= F(OMOMS_MULTIPLES[K / 2 - 2][TERM]);
    if constexpr (TAPS > 2) {
        F lower[TAPS - 2];
        omoms_weights<F, K, TERM + 1>(t, lower);
        for (int k = 0; k < TAPS - 2; ++k) w[k] += lower[k], w[k + 1] -= 2 * lower[k], w[k + 2] += lower[k];
    }
}

template <class F, int K, class Rule>
inline void fill_weights(const double* fraction, int count, F (*__restrict weights)[RUN], Rule rule) {
    for (int i = 0; i < count; ++i) {
        F w[8];
        rule(F(fraction[i]), w);
        for (int k = 0; k < K; ++k) weights[k][i] = w[k];
    }
}

template <class F, int K>
CLONED void run_weights(Kernel kernel, const double* fraction, int count, F (*weights)[RUN]) {
    if constexpr (K % 2 == 0 && K > 2)
        if (kernel == Kernel::omoms)
            return fill_weights<F, K>(fraction, count, weights, [](F t, F* w) { omoms_weights<F, K>(t, w); });
    if (K == 4 && is_keys(kernel))
        fill_weights<F, K>(fraction, count, weights, [a = F(keys_slope(kernel))](F t, F* w) { keys_weights(a, t, w); });
    else if (K == 6 && kernel == Kernel::lanczos)
        fill_weights<F, K>(fraction, count, weights, [](F t, F* w) { lanczos_weights<F, true>(t, w); });
    else if (K == 6 && kernel == Kernel::lanczos_itk)
        fill_weights<F, K>(fraction, count, weights, [](F t, F* w) { lanczos_weights<F, false>(t, w); });
    else
        fill_weights<F, K>(fraction, count, weights, [](F t, F* w) { bspline_weights<F, K>(t, w); });
}

// The kernel at any distance, for antialiasing, which widens it.
inline double kernel_at(Kernel kernel, int taps, double distance) {
    const double t = std::fabs(distance), pi = 3.14159265358979323846;
    if (t >= taps / 2.0) return 0;
    if (kernel == Kernel::linear) return 1 - t;
    if (is_keys(kernel)) {
        const double a = keys_slope(kernel);
        return t <= 1 ? ((a + 2) * t - (a + 3)) * t * t + 1 : a * (t - 1) * (t - 2) * (t - 2);
    }
    if (kernel == Kernel::lanczos || kernel == Kernel::lanczos_itk)
        return t == std::floor(t) ? t == 0 : 3 * std::sin(pi * t) * std::sin(pi * t / 3) / (pi * pi * t * t);
    // Truncated powers; the constant factor goes when the weights are divided by their sum.
    double sum = 0, binomial = 1;
    for (int k = 0; taps / 2.0 - t - k > 0; binomial *= -double(taps - k) / (k + 1), ++k) {
        const double u = taps / 2.0 - t - k;
        sum += binomial * std::pow(u, taps - 1);
        double factor = binomial;  // of each second derivative of that power
        for (int term = 1, power = taps - 3; kernel == Kernel::omoms && power > 0; ++term, power -= 2)
            sum += OMOMS_MULTIPLES[taps / 2 - 2][term] * (factor *= (power + 2) * (power + 1)) * std::pow(u, power);
    }
    return sum;
}
