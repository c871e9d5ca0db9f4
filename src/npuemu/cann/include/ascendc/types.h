// Data types, and which of them each call takes on each architecture.
#pragma once

#include "ascendc/complex.h"
#include "ascendc/narrow_types.h"

namespace npuemu {

constexpr bool IS_ARCH22 = COMPILED_ARCH == 2201;

// Sets of data types.
namespace typeset {

constexpr unsigned NONE = 0;
constexpr unsigned I8 = 1 << 0, U8 = 1 << 1, I16 = 1 << 2, U16 = 1 << 3, I32 = 1 << 4, U32 = 1 << 5;
constexpr unsigned I64 = 1 << 6, U64 = 1 << 7, F16 = 1 << 8, BF16 = 1 << 9, F32 = 1 << 10, F64 = 1 << 11;
constexpr unsigned BOOL = 1 << 12, C32 = 1 << 13, C64 = 1 << 14, F8_E4M3 = 1 << 15, F8_E5M2 = 1 << 16;
constexpr unsigned F8_E8M0 = 1 << 17, HIF8 = 1 << 18, F4_E2M1 = 1 << 19, F4_E1M2 = 1 << 20, I4 = 1 << 21;
constexpr unsigned I4X2 = 1 << 22, OTHER = 1 << 23;
constexpr const char* NAMES[] = {
    "int8_t", "uint8_t", "int16_t", "uint16_t", "int32_t", "uint32_t", "int64_t", "uint64_t", "half", "bfloat16_t",
    "float", "double", "bool", "complex32", "complex64", "fp8_e4m3fn_t", "fp8_e5m2_t", "fp8_e8m0_t", "hifloat8_t",
    "fp4x2_e2m1_t", "fp4x2_e1m2_t", "int4b_t", "int4x2_t", "this type",
};

constexpr unsigned INT8S = I8 | U8, INT16S = I16 | U16, INT32S = I32 | U32, INT64S = I64 | U64;
constexpr unsigned INTEGERS = INT8S | INT16S | INT32S | INT64S;
constexpr unsigned SIGNED = I8 | I16 | I32 | I64;
constexpr unsigned FLOATS = F16 | F32;
constexpr unsigned BASIC = FLOATS | I16 | I32;
constexpr unsigned WORDS = FLOATS | BF16 | INT16S | INT32S; // everything of two or four bytes
constexpr unsigned NUMBERS = FLOATS | BF16 | INTEGERS;
constexpr unsigned COMPLEX = C32 | C64, FLOAT4S = F4_E2M1 | F4_E1M2, INT4S = I4 | I4X2;
constexpr unsigned ANY = ~0U;

// The bit of T among types whose bits follow one another from `first`.
template <typename T, typename... Candidates>
constexpr unsigned among(unsigned first)
{
    unsigned found = 0;
    ((found |= std::is_same_v<T, Candidates> ? first : 0, first <<= 1), ...);
    return found;
}

template <typename T>
constexpr unsigned of()
{
    if constexpr (std::is_same_v<T, bool>) {
        return BOOL;
    } else if constexpr (std::is_integral_v<T>) {
        return (std::is_signed_v<T> ? I8 : U8) << (2 * __builtin_ctz(sizeof(T)));
    } else if constexpr (std::is_floating_point_v<T>) {
        return sizeof(T) == sizeof(float) ? F32 : F64;
    } else {
        constexpr unsigned found = among<T, half, bfloat16_t>(F16) |
                                   among<T, complex32, complex64, fp8_e4m3fn_t, fp8_e5m2_t, fp8_e8m0_t, hifloat8_t,
                                         fp4x2_e2m1_t, fp4x2_e1m2_t, int4b_t, int4x2_t>(C32);
        return found != 0 ? found : OTHER;
    }
}

template <typename T>
constexpr const char* NAME = NAMES[__builtin_ctz(of<T>())];

} // namespace typeset

// For functions outside npuemu, where `using namespace` would clash with a source's own global BF16 or NONE.
#define NPUEMU_USING_TYPESET                                                                                           \
    using typeset::NONE, typeset::I8, typeset::U8, typeset::I16, typeset::U16, typeset::I32, typeset::U32,             \
        typeset::I64, typeset::U64, typeset::F16, typeset::BF16, typeset::F32, typeset::F64, typeset::BOOL,            \
        typeset::INT8S, typeset::INT16S, typeset::INT32S, typeset::INT64S, typeset::INTEGERS, typeset::SIGNED,         \
        typeset::FLOATS, typeset::BASIC, typeset::WORDS, typeset::NUMBERS, typeset::COMPLEX, typeset::ANY

constexpr const char* ARCH_NAME = IS_ARCH22 ? "arch22 (dav-2201)" : "arch35 (dav-3510)";

// Starts a call whose operands are T, given the types that it takes on each architecture.
template <typename T>
Core& enterTyped(const char* api, Site site, unsigned arch22, unsigned arch35)
{
    Core& current = enter(api, site);
    const unsigned taken = IS_ARCH22 ? arch22 : arch35;
    if (taken == typeset::NONE) {
        fail("arch", "does not exist in this form on %s", ARCH_NAME);
    }
    if ((taken & typeset::of<T>()) == 0) {
        fail("dtype", "does not take %s on %s", typeset::NAME<T>, ARCH_NAME);
    }
    return current;
}

template <typename T>
constexpr bool IS_SHORT_FLOAT = std::is_same_v<T, half> || std::is_same_v<T, bfloat16_t>;

// Floats of 16 bits or fewer are computed as float, and rounded once after each call.
template <typename T>
using Wide = std::conditional_t<IS_SHORT_FLOAT<T> || IS_FLOAT8<T>, float,
                                std::conditional_t<IS_COMPLEX<T>, complex64, T>>;

template <typename T>
constexpr Wide<T> widen(T value)
{
    return static_cast<Wide<T>>(value);
}

template <typename T>
using Bits = std::conditional_t<
    sizeof(T) == 1, uint8_t,
    std::conditional_t<sizeof(T) == 2, uint16_t, std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>>;

template <typename To, typename From>
constexpr To bitCast(From value)
{
    return __builtin_bit_cast(To, value);
}

// Keeps a parameter out of template deduction, so that a literal converts to the tensor's type.
template <typename T>
using Same = std::enable_if_t<true, T>;

} // namespace npuemu

namespace AscendC {

using ::bfloat16_t;
using ::half;
namespace typeset = npuemu::typeset;

template <typename T>
using PrimT = T;

template <typename T, typename U>
using IsSameType = std::is_same<T, U>;

template <bool condition, typename T, typename U>
using Conditional = std::conditional<condition, T, U>;

template <typename T, typename... Candidates>
constexpr bool SupportType()
{
    return (std::is_same_v<T, Candidates> || ...);
}

} // namespace AscendC
