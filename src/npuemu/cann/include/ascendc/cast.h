// Cast, for tensors and scalars, with the conversions that each architecture has.
#pragma once

#include "ascendc/modes.h"
#include "ascendc/repeats.h"
#include "ascendc/rounding.h"

namespace npuemu {

// The types to which a type converts.
constexpr unsigned castTargets(unsigned from)
{
    using namespace typeset;
    switch (from) {
        case I8: return IS_ARCH22 ? F16 : F16 | I16 | I32;
        case U8: return IS_ARCH22 ? F16 : F16 | U16 | U32;
        case I16: return IS_ARCH22 ? FLOATS : FLOATS | U8 | INT32S | INT4S;
        case U16: return IS_ARCH22 ? NONE : U8 | U32;
        case I32: return FLOATS | I16 | I64 | (IS_ARCH22 ? NONE : U8 | U16);
        case U32: return IS_ARCH22 ? NONE : U8 | INT16S;
        case I64: return I32 | F32 | (IS_ARCH22 ? NONE : F64);
        case F16: return INT8S | I16 | I32 | F32 | I4 | (IS_ARCH22 ? NONE : BF16 | HIF8 | I4X2);
        case BF16: return I32 | F32 | (IS_ARCH22 ? NONE : F16 | FLOAT4S | F8_E8M0);
        case F32: return FLOATS | BF16 | I16 | I32 | I64 | (IS_ARCH22 ? NONE : F8_E4M3 | F8_E5M2 | HIF8);
        case F64: return IS_ARCH22 ? NONE : BF16 | F32 | I32 | I64;
        case I4: return IS_ARCH22 ? F16 : F16 | BF16 | I16;
        case I4X2: return IS_ARCH22 ? NONE : F16 | BF16 | I16;
        case F4_E2M1: case F4_E1M2: case F8_E8M0: return IS_ARCH22 ? NONE : BF16;
        case F8_E4M3: case F8_E5M2: return IS_ARCH22 ? NONE : F32;
        case HIF8: return IS_ARCH22 ? NONE : FLOATS;
        case C32: return IS_ARCH22 ? NONE : C64;
        case C64: return IS_ARCH22 ? NONE : COMPLEX;
        default: return NONE;
    }
}

template <typename To, typename From>
void requireConversion()
{
    if ((castTargets(typeset::of<From>()) & typeset::of<To>()) == 0) {
        fail("dtype", "cannot convert %s to %s on %s", typeset::NAME<From>, typeset::NAME<To>, ARCH_NAME);
    }
}

// arch22 has an instruction for only some modes of each conversion.
template <typename To, typename From>
bool arch22HasMode(RoundMode mode)
{
    using namespace typeset;
    constexpr unsigned from = of<From>(), to = of<To>();
    constexpr bool exact = (std::is_integral_v<From> && std::is_integral_v<To>) || (from & INT8S) != 0 ||
                           (to == F32 && sizeof(From) == 2);
    if (from == I32 && to == F16) {
        return true;
    }
    if (mode == RoundMode::CAST_NONE) {
        return exact || to == F16 || (to & INT8S) != 0 || (from == I32 && to == F32);
    }
    return !exact && (mode != RoundMode::CAST_ODD || (from == F32 && to == F16));
}

template <typename To, typename From>
auto enterCast(RoundMode mode, Site site)
{
    constexpr const char* MODES[] = {"NONE", "RINT", "FLOOR", "CEIL", "ROUND", "TRUNC", "ODD", "HYBRID"};
    const float scale = enter("Cast", site).dequantScale;
    requireConversion<To, From>();
    requireRange("roundMode", static_cast<int>(mode), 0, static_cast<int>(RoundMode::CAST_HYBRID));
    if (IS_ARCH22 && !arch22HasMode<To, From>(mode)) {
        fail("dtype", "cannot convert %s to %s with CAST_%s on %s", typeset::NAME<From>, typeset::NAME<To>,
             MODES[static_cast<int>(mode)], ARCH_NAME);
    }
    return [=, saturates = !conversionsWrap()](From value) {
        if constexpr (std::is_same_v<From, int32_t> && std::is_same_v<To, half>) {
            return static_cast<half>(value * scale);
        } else {
            return convert<To>(value, mode, saturates);
        }
    };
}

// Converts to or from a 4-bit type. Two of its elements share a byte, so `count` is even.
template <typename To, typename From>
void castNibbles(const LocalTensor<To>& dst, const LocalTensor<From>& src, RoundMode mode, int32_t count, Site site)
{
    enter("Cast", site);
    requireConversion<To, From>();
    if (count % 2 != 0) {
        fail("argument", "has the odd count %d, but two 4-bit elements share a byte", count);
    }
    To* out = dst.access(IS_NIBBLES<To> ? count * 4 / ELEMENT_BITS<To> : count, "dst");
    const From* in = src.access(IS_NIBBLES<From> ? count * 4 / ELEMENT_BITS<From> : count, "a source");
    for (int32_t index = 0; index < count; index += 2) {
        if constexpr (!IS_NIBBLES<To>) {
            const From pair = in[index / 2];
            out[index] = static_cast<To>(pair[0]);
            out[index + 1] = static_cast<To>(pair[1]);
        } else if constexpr (!IS_NIBBLES<From>) {
            out[index / 2] = convertPair<To>(in[index], in[index + 1], mode, !conversionsWrap());
        }
    }
}

} // namespace npuemu

namespace AscendC {

inline void SetDeqScale(half scale) { npuemu::core().dequantScale = scale; }

template <typename To, typename From>
void Cast(const LocalTensor<To>& dst, const LocalTensor<From>& src, RoundMode mode, int32_t count,
          npuemu::Site site = {})
{
    if constexpr (npuemu::IS_NIBBLES<To> || npuemu::IS_NIBBLES<From>) {
        npuemu::castNibbles(dst, src, mode, count, site);
    } else {
        npuemu::mapElements(npuemu::enterCast<To, From>(mode, site), count, dst, src);
    }
}

template <typename To, typename From, bool isSetMask = true>
void Cast(const LocalTensor<To>& dst, const LocalTensor<From>& src, RoundMode mode, npuemu::Mask mask,
          uint8_t repeatTime, const UnaryRepeatParams& strides, npuemu::Site site = {})
{
    const auto cast = npuemu::enterCast<To, From>(mode, site);
    npuemu::mapLanes(cast, {mask, isSetMask, repeatTime, npuemu::lanesOf<To, From>()},
                     npuemu::dstOperand(dst, strides), npuemu::srcOperand(src, strides));
}

template <typename T, RoundMode mode>
void Truncate(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t count, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("Truncate", site, typeset::NONE, typeset::FLOATS | typeset::BF16);
    npuemu::mapElements([](auto value) { return npuemu::roundToWhole(value, mode); }, count, dst, src);
}

template <typename From, typename To, RoundMode mode>
To Cast(From value)
{
    return npuemu::convert<To>(value, mode);
}

template <typename From, typename To, RoundMode mode>
To ScalarCast(From value)
{
    return npuemu::convert<To>(value, mode);
}

inline bfloat16_t Cast(float value) { return value; }
inline float Cast(bfloat16_t value) { return value; }
inline bfloat16_t ToBfloat16(float value) { return value; }

template <typename T>
float ToFloat(const T& value)
{
    return static_cast<float>(value);
}

} // namespace AscendC
