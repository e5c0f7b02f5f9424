// Write a run of sums to the output, in its type. Integers are rounded once, halves to even, then saturated.
#pragma once

#include "position_runs.h"

enum class Type { u8, i16, u16, f32, f64 };

// Integers of up to 16 bits are summed in float32.
template <class T>
using Sum = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class Visit>
void with_type(Type type, Visit visit) {
    switch (type) {
        case Type::u8: return visit(std::uint8_t());
        case Type::i16: return visit(std::int16_t());
        case Type::u16: return visit(std::uint16_t());
        case Type::f32: return visit(float());
        case Type::f64: return visit(double());
    }
}

template <class Out, class F>
inline std::int32_t rounded(F value) {
    using Limits = std::numeric_limits<Out>;
    // Clamping takes NaN to the lowest value, which only for a signed type is not 0.
    if (Limits::is_signed) value = value == value ? value : 0;
    return std::int32_t(std::nearbyint(clamped(value, F(Limits::min()), F(Limits::max()))));
}

template <class Out, class F>
inline Out converted(F value) {
    if constexpr (std::is_floating_point_v<Out>)
        return Out(value);
    else
        return Out(rounded<Out>(value));
}

template <class Out, class F, int C>
CLONED void write_as(const F (*sums)[RUN], int count, Out* __restrict out, Index step) {
    if constexpr (sizeof(Out) == 1 && C == 3) {
        // Bytes interleave slowly, so each pixel is packed into a word, whose spare byte the next overwrites.
        alignas(64) std::int32_t words[RUN];
        for (int i = 0; i < count; ++i) {
            words[i] = 0;
            for (int c = 0; c < C; ++c) words[i] |= rounded<Out>(sums[c][i]) << 8 * c;
        }
#pragma GCC unroll 8
        for (Index i = 0; i < count - 1; ++i) std::memcpy(out + i * C, &words[i], 4);
        std::memcpy(out + (count - 1) * C, &words[count - 1], C);
    } else if (step == C) {
        for (Index i = 0; i < count; ++i)
            for (int c = 0; c < C; ++c) out[i * C + c] = converted<Out>(sums[c][i]);
    } else {
        for (Index i = 0; i < count; ++i) out[i * step] = converted<Out>(sums[0][i]);
    }
}

// A run of the output, whose channels are interleaved or else planes. The strides are in bytes.
struct OutputRow {
    char* data;
    Index stride, channel_stride;
    Type type;

    // Prefetch the row: the processor does not foresee it, and would wait for it at each write.
    void prepare(int count) const {
        for (Index offset = 0; offset < count * stride; offset += 64) prefetch(data, offset);
    }

    // Write one channel, or all C of them.
    template <class F, int C>
    void write(const F (*sums)[RUN], int count, Index channel) const {
        with_type(type, [&](auto zero) {
            using Out = decltype(zero);
            const auto first = [&](Index c) { return reinterpret_cast<Out*>(data + c * channel_stride); };
            const Index step = stride / Index(sizeof(Out));
            if (C > 1 && step == C && channel_stride == sizeof(Out)) return write_as<Out, F, C>(sums, count, first(0), step);
            for (int c = 0; c < C; ++c) write_as<Out, F, 1>(sums + c, count, first(channel + c), step);
        });
    }
};
