// What SIMT threads compute with: atomics, division by a constant, and the maths that the host's <math.h> lacks.
#pragma once

#include <math.h>

#include "ascendc/reg/cast.h"
#include "ascendc/simt/threads.h"
#include "kernel_operator.h"

// Each returns the old value, `old`, and stores the expression. Threads take turns, so that is atomic.
#define NPUEMU_SIMT_ATOMIC(name, Name, expression)                                                                     \
    template <typename T>                                                                                              \
    T asc_atomic_##name(T* address, npuemu::Same<T> value)                                                             \
    {                                                                                                                  \
        const T old = *address;                                                                                        \
        *address = static_cast<T>(expression);                                                                         \
        return old;                                                                                                    \
    }                                                                                                                  \
    namespace AscendC::Simt {                                                                                          \
    template <typename T>                                                                                              \
    T Atomic##Name(T* address, npuemu::Same<T> value)                                                                  \
    {                                                                                                                  \
        return asc_atomic_##name(address, value);                                                                      \
    }                                                                                                                  \
    }

NPUEMU_SIMT_ATOMIC(add, Add, old + value)
NPUEMU_SIMT_ATOMIC(sub, Sub, old - value)
NPUEMU_SIMT_ATOMIC(exch, Exch, value)
NPUEMU_SIMT_ATOMIC(max, Max, npuemu::element::apply<T>(npuemu::element::Max, old, value))
NPUEMU_SIMT_ATOMIC(min, Min, npuemu::element::apply<T>(npuemu::element::Min, old, value))
NPUEMU_SIMT_ATOMIC(inc, Inc, old >= value ? 0 : old + 1)
NPUEMU_SIMT_ATOMIC(dec, Dec, old == 0 || old > value ? value : old - 1)
NPUEMU_SIMT_ATOMIC(and, And, old & value)
NPUEMU_SIMT_ATOMIC(or, Or, old | value)
NPUEMU_SIMT_ATOMIC(xor, Xor, old ^ value)

#undef NPUEMU_SIMT_ATOMIC

template <typename T>
T asc_atomic_cas(T* address, npuemu::Same<T> expected, npuemu::Same<T> value)
{
    return asc_atomic_exch(address, *address == expected ? value : *address);
}

#define NPUEMU_BFLOAT_ASSIGNMENT(operation)                                                                            \
    inline bfloat16_t& operator operation##=(bfloat16_t& target, float value)                                          \
    {                                                                                                                  \
        return target = static_cast<float>(target) operation value;                                                    \
    }

NPUEMU_BFLOAT_ASSIGNMENT(+)
NPUEMU_BFLOAT_ASSIGNMENT(-)
NPUEMU_BFLOAT_ASSIGNMENT(*)
NPUEMU_BFLOAT_ASSIGNMENT(/)

#undef NPUEMU_BFLOAT_ASSIGNMENT

#define NPUEMU_SHORT_FLOAT_TESTS(T)                                                                                    \
    inline bool isnan(T value) { return std::isnan(npuemu::widen(value)); }                                            \
    inline bool isinf(T value) { return std::isinf(npuemu::widen(value)); }                                            \
    inline bool isfinite(T value) { return std::isfinite(npuemu::widen(value)); }                                      \
    inline bool __hisnan(T value) { return isnan(value); }                                                             \
    inline bool __hisinf(T value) { return isinf(value); }

NPUEMU_SHORT_FLOAT_TESTS(half)
NPUEMU_SHORT_FLOAT_TESTS(bfloat16_t)

#undef NPUEMU_SHORT_FLOAT_TESTS

// Ops have types of their own with the names of the other short vectors, such as int4.
struct uint2 {
    uint32_t x, y;
};

inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float fdividef(float a, float b) { return a / b; }
inline float __half2float(half value) { return value; }
inline float __bfloat162float(bfloat16_t value) { return value; }
inline half __float2half(float value) { return value; }
inline half __float2half_rn(float value) { return value; }
inline bfloat16_t __float2bfloat16(float value) { return value; }
inline bfloat16_t __float2bfloat16_rn(float value) { return value; }
inline float __int_as_float(int32_t bits) { return npuemu::bitCast<float>(bits); }
inline float __uint_as_float(uint32_t bits) { return npuemu::bitCast<float>(bits); }
inline int32_t __float_as_int(float value) { return npuemu::bitCast<int32_t>(value); }
inline uint32_t __float_as_uint(float value) { return npuemu::bitCast<uint32_t>(value); }
inline int64_t __mul_i32toi64(int32_t a, int32_t b) { return int64_t{a} * b; }
inline uint64_t __mul_i32toi64(uint32_t a, uint32_t b) { return uint64_t{a} * b; }
inline uint32_t __umulhi(uint32_t a, uint32_t b) { return uint64_t{a} * b >> 32; }
inline uint64_t __umul64hi(uint64_t a, uint64_t b) { return static_cast<__uint128_t>(a) * b >> 64; }

namespace AscendC {

// Granlund and Montgomery's constants, with which UintDiv divides by multiplying.
template <typename T>
void GetUintDivMagicAndShift(T& magic, T& shift, T divisor)
{
    shift = divisor <= 1 ? 0 : 64 - __builtin_clzll(divisor - 1);
    const __uint128_t excess = (__uint128_t{1} << shift) - divisor;
    magic = divisor == 0 ? 0 : (excess << 8 * sizeof(T)) / divisor + 1; // ops ask for axes that they do not use
}

namespace Simt {

enum class SatMode { NO_SAT, SAT };

template <typename To, typename From, RoundMode mode, SatMode saturation = SatMode::NO_SAT>
To Cast(From value)
{
    using Rule = Reg::SatMode;
    return npuemu::reg::convertLane<To>(value, {{}, saturation == SatMode::SAT ? Rule::SAT : Rule::NO_SAT, {}, mode});
}

template <typename T>
T UintDiv(T dividend, T magic, T shift)
{
    const T high = static_cast<__uint128_t>(dividend) * magic >> 8 * sizeof(T);
    return static_cast<T>(dividend + high) >> shift;
}

template <typename T>
T AtomicCas(T* address, npuemu::Same<T> expected, npuemu::Same<T> value)
{
    return asc_atomic_cas(address, expected, value);
}

#define NPUEMU_SIMT_FUNCTION(Name, Result, function)                                                                   \
    template <typename T, typename... Others>                                                                          \
    Result Name(T x, Others... others)                                                                                 \
    {                                                                                                                  \
        return static_cast<Result>(function(npuemu::widen(x), npuemu::widen<T>(others)...));                           \
    }

NPUEMU_SIMT_FUNCTION(Abs, T, npuemu::element::Abs)
NPUEMU_SIMT_FUNCTION(Ceil, T, std::ceil)
NPUEMU_SIMT_FUNCTION(Cos, T, std::cos)
NPUEMU_SIMT_FUNCTION(Exp, T, std::exp)
NPUEMU_SIMT_FUNCTION(Floor, T, std::floor)
NPUEMU_SIMT_FUNCTION(Fma, T, std::fma)
NPUEMU_SIMT_FUNCTION(IsFinite, bool, std::isfinite)
NPUEMU_SIMT_FUNCTION(IsInf, bool, std::isinf)
NPUEMU_SIMT_FUNCTION(IsNan, bool, std::isnan)
NPUEMU_SIMT_FUNCTION(Log, T, std::log)
NPUEMU_SIMT_FUNCTION(Max, T, ::max)
NPUEMU_SIMT_FUNCTION(Min, T, ::min)
NPUEMU_SIMT_FUNCTION(Pow, T, std::pow)
NPUEMU_SIMT_FUNCTION(Rint, T, std::rint)
NPUEMU_SIMT_FUNCTION(Round, T, std::round)
NPUEMU_SIMT_FUNCTION(Sin, T, std::sin)
NPUEMU_SIMT_FUNCTION(Sqrt, T, std::sqrt)
NPUEMU_SIMT_FUNCTION(Tanh, T, std::tanh)
NPUEMU_SIMT_FUNCTION(Trunc, T, std::trunc)

#undef NPUEMU_SIMT_FUNCTION

} // namespace Simt
} // namespace AscendC
