// Options with which arch35 trades precision for speed. The emulator computes every one with the host's precision, but
// it follows them on subnormal operands and results, which arch35 takes as zero unless asked not to.
#pragma once

#include "ascendc/elements.h"
#include "ascendc/system.h"

namespace npuemu {

inline constexpr struct NoOptions {} NO_OPTIONS;

constexpr int FIRST_FLUSHING_ALGO = 8;
constexpr int FIRST_SUBNORMAL_ALGO = 16;

#ifdef NPUEMU_NO_FTZ
constexpr bool KEEPS_SUBNORMALS_BY_DEFAULT = true; // --cce-ftz=false
#else
constexpr bool KEEPS_SUBNORMALS_BY_DEFAULT = false;
#endif

template <typename Options>
constexpr auto keepsSubnormals(const Options& options) -> decltype(options.algo, true)
{
    const int algo = static_cast<int>(options.algo);
    return algo < FIRST_FLUSHING_ALGO ? KEEPS_SUBNORMALS_BY_DEFAULT : algo >= FIRST_SUBNORMAL_ALGO;
}

template <typename Options>
constexpr bool keepsSubnormals(const Options* options)
{
    return keepsSubnormals(*options);
}

constexpr bool keepsSubnormals(...) { return KEEPS_SUBNORMALS_BY_DEFAULT; }

// `exact` is what the call would have given had it kept its subnormal operand.
inline void warnIfFlushShows(float result, float exact, float least)
{
    if (std::fabs(result - exact) >= least) {
        warn("subnormal", "flushes a subnormal operand to zero, as arch35 does, and gives %g in place of %g; the "
             "algorithm PRECISION_1ULP_FTZ_FALSE keeps it, and --cce-ftz=false does by default", result, exact);
    }
}

// The element function as it behaves for T under the options.
template <typename T, typename Function, typename Options>
auto underOptions(Function function, const Options& options)
{
    using namespace element;
    constexpr bool flushes =
        AscendC::SupportType<const Function, decltype(Div), decltype(Exp), decltype(Ln), decltype(Log2),
                             decltype(Log10), decltype(Reciprocal), decltype(Rsqrt), decltype(Sqrt)>();
    if constexpr (flushes && !IS_ARCH22 && !std::is_integral_v<T> && !IS_COMPLEX<T>) {
        const float least = keepsSubnormals(options) ? 0 : widen(AscendC::NumericLimits<T>::Min());
        const auto flush = [=](float value) { return std::fabs(value) < least ? std::copysign(0.0f, value) : value; };
        return [=](auto... values) {
            const float result = flush(static_cast<T>(function(flush(values)...)));
            if (((flush(values) != values && values == values) || ...)) {
                warnIfFlushShows(result, widen(static_cast<T>(function(values...))), least);
            }
            return result;
        };
    } else {
        return function;
    }
}

} // namespace npuemu

namespace AscendC {

// The last arguments are further algorithms that keep subnormals.
#define NPUEMU_PRECISION_OPTIONS(Name, DEFAULT, ...)                                                                   \
    enum class Name##Algo {                                                                                            \
        INTRINSIC, DIFF_COMPENSATION, PRECISION_1ULP_FTZ_TRUE = npuemu::FIRST_FLUSHING_ALGO, PRECISION_0ULP_FTZ_TRUE,  \
        PRECISION_1ULP_FTZ_FALSE = npuemu::FIRST_SUBNORMAL_ALGO, __VA_ARGS__                                           \
    };                                                                                                                 \
    struct Name##Config {                                                                                              \
        Name##Algo algo = Name##Algo::INTRINSIC;                                                                       \
    };                                                                                                                 \
    inline constexpr Name##Config DEFAULT;

NPUEMU_PRECISION_OPTIONS(Div, DEFAULT_DIV_CONFIG, PRECISION_0ULP_FTZ_FALSE)
NPUEMU_PRECISION_OPTIONS(Exp, DEFAULT_EXP_CONFIG)
NPUEMU_PRECISION_OPTIONS(Ln, DEFAULT_LN_CONFIG)
NPUEMU_PRECISION_OPTIONS(Log, DEFAULT_LOG_CONFIG)
NPUEMU_PRECISION_OPTIONS(Log2, DEFAULT_LOG2_CONFIG)
NPUEMU_PRECISION_OPTIONS(Log10, DEFAULT_LOG10_CONFIG)
NPUEMU_PRECISION_OPTIONS(Reciprocal, DEFAULT_RECIPROCAL_CONFIG)
NPUEMU_PRECISION_OPTIONS(Rsqrt, DEFAULT_RSQRT_CONFIG, FAST_INVERSE, PRECISION_0ULP_FTZ_FALSE)
NPUEMU_PRECISION_OPTIONS(Sqrt, DEFAULT_SQRT_CONFIG, FAST_INVERSE, PRECISION_0ULP_FTZ_FALSE)

#undef NPUEMU_PRECISION_OPTIONS

} // namespace AscendC
