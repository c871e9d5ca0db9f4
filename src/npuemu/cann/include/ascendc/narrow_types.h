// Data types of a byte or less. Kernels move them about, and convert them with Cast.
#pragma once

#include <cmath>

#include "ascendc/language.h"

namespace npuemu {

// A float format gives the magnitude of each code up to its SIGN bit. LARGEST is the code of the largest finite one,
// and BEYOND that of a result which overflows.
template <int exponentBits, int mantissaBits, int bias, int largest, int beyond>
struct PlainFormat {
    static constexpr int SIGN = 1 << (exponentBits + mantissaBits), LARGEST = largest, BEYOND = beyond;
    static constexpr int NOT_A_NUMBER = largest == SIGN - 1 ? 0 : SIGN - 1; // 4-bit floats have none

    static float magnitude(int code)
    {
        const int exponent = code >> mantissaBits, mantissa = code % (1 << mantissaBits);
        const int steps = exponent == 0 ? 2 * mantissa : mantissa + (1 << mantissaBits);
        return std::ldexp(static_cast<float>(steps), exponent - bias - mantissaBits);
    }

    static float value(int code)
    {
        const int rest = code % SIGN;
        const float size = rest <= LARGEST ? magnitude(rest) : rest == BEYOND && rest != NOT_A_NUMBER ? INFINITY : NAN;
        return code >= SIGN ? -size : size;
    }
};

using E4M3 = PlainFormat<4, 3, 7, 0x7E, 0x7F>;
using E5M2 = PlainFormat<5, 2, 15, 0x7B, 0x7C>;
using E2M1 = PlainFormat<2, 1, 1, 7, 7>;
using E1M2 = PlainFormat<1, 2, 1, 7, 7>;

// HiFloat8. A prefix says how many bits the exponent has, and the mantissa gets the rest. It has no negative zero.
struct HiF8 {
    static constexpr int SIGN = 0x80, LARGEST = 0x6E, BEYOND = 0x6F, NOT_A_NUMBER = 0x80;

    static float magnitude(int code)
    {
        if (code < 8) {
            return code == 0 ? 0 : std::ldexp(1.0f, code - 23);
        }
        const int width = code >= 0x60 ? 4 : code >= 0x40 ? 3 : code >= 0x20 ? 2 : code >= 0x10 ? 1 : 0;
        const int mantissaBits = width < 2 ? 3 : 5 - width;
        const int field = (code >> mantissaBits) % (1 << width), top = (1 << width) / 2;
        const int exponent = field >= top ? -field : field + top; // its sign stands in place of its leading 1
        const int steps = code % (1 << mantissaBits) + (1 << mantissaBits);
        return std::ldexp(static_cast<float>(steps), exponent - mantissaBits);
    }

    static float value(int code)
    {
        const float size = code % SIGN == BEYOND ? INFINITY : magnitude(code % SIGN);
        return code == NOT_A_NUMBER ? NAN : code >= SIGN ? -size : size;
    }
};

// A power of two: the exponent of a bfloat16_t.
struct E8M0 {
    static float value(int code) { return code == 0xFF ? NAN : std::ldexp(1.0f, code - 127); }
};

struct S4 {
    static float value(int code) { return code < 8 ? code : code - 16; }
};

// The code nearest to a value. rounding.h defines it.
template <typename Format>
uint8_t nearestCode(float value);

template <typename Encoding>
struct Float8 {
    using Format = Encoding;

    Float8() = default;

    template <typename T, typename = std::enable_if_t<std::is_convertible_v<T, float>>>
    constexpr Float8(T value) : bits(value == 0 ? 0 : nearestCode<Format>(value))
    {
    }

    operator float() const { return Format::value(bits); }

    uint8_t bits;
};

// Two elements that share a byte, the first in its low half. A tensor counts them singly, unless `countedInPairs`.
template <typename Encoding, bool countedInPairs = false>
struct Nibbles {
    using Format = Encoding;

    Nibbles() = default;

    template <typename T, typename = std::enable_if_t<std::is_convertible_v<T, float>>>
    constexpr Nibbles(T both) : bits(both == 0 ? 0 : nearestCode<Format>(both) * 0x11)
    {
    }

    float operator[](int which) const { return Format::value(bits >> 4 * which & 0xF); }

    uint8_t bits;
};

using Int4 = Nibbles<S4>;

template <typename T>
constexpr bool IS_FLOAT8 = false;

template <typename Format>
constexpr bool IS_FLOAT8<Float8<Format>> = true;

template <typename T>
constexpr bool IS_NIBBLES = false;

template <typename Format, bool countedInPairs>
constexpr bool IS_NIBBLES<Nibbles<Format, countedInPairs>> = true;

template <typename T>
constexpr int64_t ELEMENT_BITS = 8 * sizeof(T);

template <typename Format>
constexpr int64_t ELEMENT_BITS<Nibbles<Format, false>> = 4;

// Eight elements of one bit. Kernels only name this type, and read the bytes as uint8_t.
struct EightBits {
    uint8_t bits;
};

} // namespace npuemu

#define NPUEMU_NARROW_TYPE(Name, ...)                                                                                  \
    using Name = npuemu::__VA_ARGS__;                                                                                  \
    namespace AscendC {                                                                                                \
    using ::Name;                                                                                                      \
    }

NPUEMU_NARROW_TYPE(fp4x2_e1m2_t, Nibbles<npuemu::E1M2>)
NPUEMU_NARROW_TYPE(fp4x2_e2m1_t, Nibbles<npuemu::E2M1>)
NPUEMU_NARROW_TYPE(fp8_e4m3fn_t, Float8<npuemu::E4M3>)
NPUEMU_NARROW_TYPE(fp8_e5m2_t, Float8<npuemu::E5M2>)
NPUEMU_NARROW_TYPE(fp8_e8m0_t, Float8<npuemu::E8M0>)
NPUEMU_NARROW_TYPE(hifloat8_t, Float8<npuemu::HiF8>)
NPUEMU_NARROW_TYPE(int4b_t, Int4)
NPUEMU_NARROW_TYPE(int4x2_t, Nibbles<npuemu::S4, true>)
NPUEMU_NARROW_TYPE(uint1b_t, EightBits)

#undef NPUEMU_NARROW_TYPE

using float4_e1m2x2_t = fp4x2_e1m2_t;
using float4_e2m1x2_t = fp4x2_e2m1_t;
using float8_e4m3_t = fp8_e4m3fn_t;
using float8_e5m2_t = fp8_e5m2_t;
using float8_e8m0_t = fp8_e8m0_t;
