// Conversion of one element between data types, under each rounding mode.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "ascendc/system.h"

namespace AscendC {

enum class RoundMode {
    UNKNOWN = -1, CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD, CAST_HYBRID
};

} // namespace AscendC

namespace npuemu {

using AscendC::RoundMode;

template <typename Float>
Float roundToWhole(Float value, RoundMode mode)
{
    switch (mode) {
        case RoundMode::CAST_FLOOR: return std::floor(value);
        case RoundMode::CAST_CEIL: return std::ceil(value);
        case RoundMode::CAST_ROUND: return std::round(value);
        case RoundMode::CAST_TRUNC: return std::trunc(value);
        default: return std::rint(value);
    }
}

// Chooses between the two values of `To` that lie around `exact`, one of which is `nearest`.
template <typename To>
To roundToFloat(long double exact, To nearest, RoundMode mode)
{
    const auto valueOf = [](Bits<To> bits) { return static_cast<long double>(widen(bitCast<To>(bits))); };
    const Bits<To> bits = bitCast<Bits<To>>(nearest);
    if (valueOf(bits) == exact || exact != exact) {
        return nearest;
    }
    const Bits<To> inner = std::fabs(valueOf(bits)) < std::fabs(exact) ? bits : bits - 1;
    const Bits<To> outer = inner + 1;
    switch (mode) {
        case RoundMode::CAST_FLOOR: return bitCast<To>(exact < 0 ? outer : inner);
        case RoundMode::CAST_CEIL: return bitCast<To>(exact < 0 ? inner : outer);
        case RoundMode::CAST_TRUNC: return bitCast<To>(inner);
        case RoundMode::CAST_ODD: return bitCast<To>(inner % 2 == 1 ? inner : outer);
        default: return exact - valueOf(inner) == valueOf(outer) - exact ? bitCast<To>(outer) : nearest;
    }
}

// The codes of a format's finite magnitudes in ascending order, and then the one that a larger format would have next.
template <typename Format>
const std::vector<std::pair<float, int>>& ladder()
{
    static const auto rungs = [] {
        std::vector<std::pair<float, int>> all;
        for (int code = 0; code < Format::SIGN; ++code) {
            if (std::isfinite(Format::value(code)) || code == Format::BEYOND) {
                all.emplace_back(Format::magnitude(code), code);
            }
        }
        std::sort(all.begin(), all.end());
        return all;
    }();
    return rungs;
}

// CAST_HYBRID rounds to the nearest where hifloat8_t is dense. Elsewhere it compares the share of the way to the next
// value with the source's lowest bits, which stand in for a random number.
template <typename From>
bool hybridRoundsUp(From value, float share)
{
    const float size = std::fabs(widen(value));
    if ((size >= 0x1p-3f && size < 0x1p4f) || size < 0x1p-23f) {
        return share >= 0.5f;
    }
    const auto bits = bitCast<Bits<From>>(value);
    return sizeof(From) == 2 ? share * 4 >= bits % 2 * 2 + 1 : share * 0x4000 >= bits % 0x4000;
}

// The code of a value in a format of 8 or 4 bits. If `saturates`, NaN becomes 0 and nothing overflows.
template <typename Format, typename From>
uint8_t encode(From value, RoundMode mode, bool saturates)
{
    const float wide = widen(value), size = std::fabs(wide);
    if constexpr (std::is_same_v<Format, E8M0>) {
        return std::isinf(wide) ? 0xFE : bitCast<uint32_t>(size) >> 23;
    } else if constexpr (std::is_same_v<Format, S4>) {
        const float whole = wide == wide ? roundToWhole(wide, mode) : 0;
        return static_cast<int>(saturates || std::isinf(whole) ? std::clamp(whole, -8.0f, 7.0f) : whole) & 0xF;
    } else {
        if (wide != wide) {
            return saturates ? 0 : Format::NOT_A_NUMBER;
        }
        const auto& rungs = ladder<Format>();
        const auto above = std::upper_bound(rungs.begin(), rungs.end() - 1, std::pair(size, Format::SIGN));
        const auto below = above - 1;
        const float share = (size - below->first) / (above->first - below->first);
        const bool negative = std::signbit(wide);
        bool up = share > 0.5f || (share == 0.5f && (std::is_same_v<Format, HiF8> || below->second % 2 == 1));
        switch (mode) {
            case RoundMode::CAST_FLOOR: up = share > 0 && negative; break;
            case RoundMode::CAST_CEIL: up = share > 0 && !negative; break;
            case RoundMode::CAST_TRUNC: up = false; break;
            case RoundMode::CAST_ROUND: up = share >= 0.5f; break;
            case RoundMode::CAST_HYBRID: up = hybridRoundsUp(value, share); break;
            default: break;
        }
        int code = (up || share >= 1 ? above : below)->second;
        code = saturates && code == Format::BEYOND ? Format::LARGEST : code;
        return negative && !(std::is_same_v<Format, HiF8> && code == 0) ? code | Format::SIGN : code;
    }
}

template <typename Format>
uint8_t nearestCode(float value)
{
    return encode<Format>(value, RoundMode::CAST_NONE, false);
}

// An integer result that does not fit is clamped, or wrapped if `saturates` is off. NaN becomes 0.
// An 8-bit float that does not fit is infinite, or NaN where the type has no infinity.
template <typename To, typename From>
To convert(From value, RoundMode mode, bool saturates = true)
{
    const Wide<From> wide = widen(value);
    if constexpr (IS_COMPLEX<To> && IS_COMPLEX<From>) {
        using Part = typename To::EleType;
        return {convert<Part>(value.real, mode), convert<Part>(value.imag, mode)};
    } else if constexpr (IS_COMPLEX<To> || IS_COMPLEX<From>) {
        return To(0); // no Cast does this, but kernels compile such calls for other data types
    } else if constexpr (IS_FLOAT8<To>) {
        return bitCast<To>(encode<typename To::Format>(value, mode, false));
    } else if constexpr (std::is_integral_v<To>) {
        using Limits = std::numeric_limits<To>;
        long double whole = wide;
        if constexpr (!std::is_integral_v<From>) {
            whole = wide == wide ? roundToWhole(wide, mode) : 0;
        }
        if (whole >= Limits::lowest() && whole <= Limits::max()) {
            return static_cast<To>(whole);
        }
        if (saturates || std::isinf(whole)) {
            return whole < 0 ? Limits::lowest() : Limits::max();
        }
        return static_cast<To>(static_cast<__int128>(std::fmod(whole, 0x1p64L)));
    } else if constexpr (std::is_same_v<To, From>) {
        return static_cast<To>(roundToWhole(wide, mode));
    } else {
        const To nearest = static_cast<To>(wide);
        return mode <= RoundMode::CAST_RINT ? nearest : roundToFloat(wide, nearest, mode);
    }
}

// Two elements, as one byte of a 4-bit type. Its floats always saturate.
template <typename To, typename From>
To convertPair(From first, From second, RoundMode mode, bool saturates)
{
    const auto code = [=](From value) { return encode<typename To::Format>(value, mode, saturates); };
    return bitCast<To>(static_cast<uint8_t>(code(first) | code(second) << 4));
}

} // namespace npuemu
