// What every loop works on: a run of up to RUN neighbouring positions in a row of the output, held as one
// array for each coordinate so that plain loops over it vectorise. Also the helpers that all headers share.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <vector>

// One binary serves a mixed cluster: the loader picks the instruction set. Such a function must not throw.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
#define CLONED __attribute__((target_clones("default", "arch=x86-64-v3", "arch=x86-64-v4"), flatten))
#else
#define CLONED
#endif

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The kernels unpack samples from little-endian words."
#endif

using Index = std::int64_t;

constexpr int RUN = 128;

// Beyond this a position is simply far away; it still converts to an integer exactly.
constexpr double FAR = 1e15;

// A position this close to a tie is the tie, whatever rounding its matrix suffered.
constexpr double TIE = 1e-9;

struct Run {
    alignas(64) double at[3][RUN];
    int count;
    bool straight = false;  // along a line, so that its ends bound it
};

// An array of [z, y, x, last], with strides in bytes, listed x first.
struct View {
    char* data = nullptr;
    Index shape[4] = {};
    Index stride[4] = {};

    char* row(Index x, Index y, Index z) const { return data + x * stride[0] + y * stride[1] + z * stride[2]; }
};

// A mapped file need not be aligned.
template <class T>
inline T load(const char* address) {
    T value;
    std::memcpy(&value, address, sizeof value);
    return value;
}

// The address need not be valid.
inline void prefetch([[maybe_unused]] const char* data, [[maybe_unused]] Index offset) {
#if defined(__GNUC__)
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(data) + offset));
#endif
}

// A whole number from 0 to 2^52, which adding 2^52 leaves in the low bits. Only AVX-512 has vector
// instructions for the plain conversion.
inline Index as_index(double whole) {
    const double shifted = whole + 0x1p52;
    return load<Index>(reinterpret_cast<const char*>(&shifted)) & ((Index(1) << 52) - 1);
}

// NaN becomes `low`.
template <class T>
inline T clamped(T x, T low, T high) {
    x = x > low ? x : low;
    return x < high ? x : high;
}

template <class T>
inline bool is_finite(T x) {
    return std::fabs(x) <= std::numeric_limits<T>::max();
}

// Visit a block in bundles of neighbouring rows, whose reads share cache lines however the warp turns.
template <class Visit>
void for_each_run(const Index* shape, Visit visit) {
    constexpr Index ROWS = 16;
    if (shape[0] == 0) return;
    const Index pieces = (shape[0] + RUN - 1) / RUN;
    const Index length = ((shape[0] + pieces - 1) / pieces + 15) / 16 * 16;
    for (Index z0 = 0; z0 < shape[2]; z0 += ROWS)
        for (Index y0 = 0; y0 < shape[1]; y0 += ROWS)
            for (Index x = 0; x < shape[0]; x += length)
                for (Index z = z0; z < std::min(z0 + ROWS, shape[2]); ++z)
                    for (Index y = y0; y < std::min(y0 + ROWS, shape[1]); ++y)
                        visit(x, y, z, int(std::min(length, shape[0] - x)));
}
