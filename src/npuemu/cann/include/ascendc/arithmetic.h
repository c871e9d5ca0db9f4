// Element-wise arithmetic and logic on local tensors. Each table row gives the types taken on arch22, then on arch35.
#pragma once

#include "ascendc/precision.h"
#include "ascendc/repeats.h"

namespace AscendC {

struct BinaryDefaultType {};

// Which of two tensors stands for the scalar.
struct BinaryConfig {
    int8_t scalarTensorIndex = 1;
};

inline constexpr BinaryConfig DEFAULT_BINARY_CONFIG;

} // namespace AscendC

namespace npuemu {

template <typename T>
constexpr bool IS_TENSOR = false;

template <typename T>
constexpr bool IS_TENSOR<LocalTensor<T>> = true;

template <typename T, typename Value>
T scalarOf(const Value& value)
{
    if constexpr (IS_TENSOR<Value>) {
        return *value.access(1, "the scalar", 1);
    } else {
        return static_cast<T>(value);
    }
}

// Fixes the scalar of a two-operand function, and calls `use` with the result and the other operand.
// On arch35 the scalar may come first, and may be the first element of a tensor.
template <typename T, int scalarTensorIndex, typename Function, typename A, typename B, typename Use>
void withScalar(Function function, const A& a, const B& b, Use use)
{
    if (IS_ARCH22 && IS_TENSOR<B>) {
        fail("arch", "takes only a plain scalar, after the tensor, on %s", ARCH_NAME);
    }
    if constexpr (IS_TENSOR<A> && (!IS_TENSOR<B> || scalarTensorIndex == 1)) {
        use([=, scalar = scalarOf<T>(b)](T value) { return element::apply<T>(function, value, scalar); }, a);
    } else {
        use([=, scalar = scalarOf<T>(a)](T value) { return element::apply<T>(function, scalar, value); }, b);
    }
}

// With isSetMask off, arch22 takes the count from SetVectorMask.
inline int32_t effectiveCount(int32_t count, bool setsMask)
{
    return IS_ARCH22 && !setsMask && core().maskCounts ? core().mask[0] : count;
}

} // namespace npuemu

namespace AscendC {

#define NPUEMU_UNARY(Name, arch22, arch35)                                                                             \
    template <typename T, const auto& options = npuemu::NO_OPTIONS>                                                    \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t count, npuemu::Site site = {})             \
    {                                                                                                                  \
        NPUEMU_USING_TYPESET;                                                                                          \
        npuemu::enterTyped<T>(#Name, site, arch22, arch35);                                                            \
        const auto each = npuemu::underOptions<T>(npuemu::element::Name, options);                                     \
        npuemu::mapElements(each, count, dst, src);                                                                    \
    }                                                                                                                  \
    template <typename T, bool isSetMask = true, const auto& options = npuemu::NO_OPTIONS>                             \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, npuemu::Mask mask, uint8_t repeatTime,             \
              const UnaryRepeatParams& strides, npuemu::Site site = {})                                                \
    {                                                                                                                  \
        NPUEMU_USING_TYPESET;                                                                                          \
        npuemu::enterTyped<T>(#Name, site, arch22, arch35);                                                            \
        const auto each = npuemu::underOptions<T>(npuemu::element::Name, options);                                     \
        npuemu::mapLanes(each, {mask, isSetMask, repeatTime, npuemu::lanesOf<T>()},                                    \
                         npuemu::dstOperand(dst, strides), npuemu::srcOperand(src, strides));                          \
    }

NPUEMU_UNARY(Abs, FLOATS, FLOATS | SIGNED)
NPUEMU_UNARY(Exp, FLOATS, FLOATS)
NPUEMU_UNARY(Ln, FLOATS, FLOATS)
NPUEMU_UNARY(Neg, NONE, FLOATS | SIGNED)
NPUEMU_UNARY(Not, INT16S, FLOATS | INTEGERS)
NPUEMU_UNARY(Reciprocal, FLOATS, FLOATS | INT64S)
NPUEMU_UNARY(Relu, FLOATS | I32, FLOATS | I32 | I64)
NPUEMU_UNARY(Rsqrt, FLOATS, FLOATS)
NPUEMU_UNARY(Sqrt, FLOATS, FLOATS)

#define NPUEMU_BINARY(Name, function, arch22, arch35)                                                                  \
    template <typename T, const auto& options = npuemu::NO_OPTIONS>                                                    \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, int32_t count,        \
              npuemu::Site site = {})                                                                                  \
    {                                                                                                                  \
        NPUEMU_USING_TYPESET;                                                                                          \
        npuemu::enterTyped<T>(#Name, site, arch22, arch35);                                                            \
        const auto each = npuemu::underOptions<T>(npuemu::element::function, options);                                 \
        npuemu::mapElements(each, count, dst, src0, src1);                                                             \
    }                                                                                                                  \
    template <typename T, bool isSetMask = true, const auto& options = npuemu::NO_OPTIONS>                             \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, npuemu::Mask mask,    \
              uint8_t repeatTime, const BinaryRepeatParams& strides, npuemu::Site site = {})                           \
    {                                                                                                                  \
        NPUEMU_USING_TYPESET;                                                                                          \
        npuemu::enterTyped<T>(#Name, site, arch22, arch35);                                                            \
        const auto each = npuemu::underOptions<T>(npuemu::element::function, options);                                 \
        npuemu::mapLanes(each, {mask, isSetMask, repeatTime, npuemu::lanesOf<T>()},                                    \
                         npuemu::dstOperand(dst, strides), npuemu::src0Operand(src0, strides),                         \
                         npuemu::src1Operand(src1, strides));                                                          \
    }

NPUEMU_BINARY(AbsSub, AbsSub, NONE, FLOATS)
NPUEMU_BINARY(Add, Add, BASIC, NUMBERS | COMPLEX)
NPUEMU_BINARY(AddRelu, AddRelu, FLOATS | I16, FLOATS | I16 | INT64S)
NPUEMU_BINARY(And, And, INT16S | INT32S, INTEGERS)
NPUEMU_BINARY(Div, Div, FLOATS, FLOATS | INT16S | INT32S | INT64S | COMPLEX)
NPUEMU_BINARY(Max, Max, BASIC, NUMBERS)
NPUEMU_BINARY(Min, Min, BASIC, NUMBERS)
NPUEMU_BINARY(Mul, Mul, BASIC, WORDS | INT64S | COMPLEX)
NPUEMU_BINARY(Or, Or, INT16S | INT32S, INTEGERS)
NPUEMU_BINARY(Prelu, LeakyRelu, NONE, FLOATS)
NPUEMU_BINARY(Sub, Sub, BASIC, NUMBERS | COMPLEX)
NPUEMU_BINARY(SubRelu, SubRelu, FLOATS | I16, FLOATS | I16 | INT64S)

#define NPUEMU_WITH_SCALAR(Name, function, arch22, arch35)                                                             \
    template <typename = BinaryDefaultType, bool isSetMask = true, const BinaryConfig& config = DEFAULT_BINARY_CONFIG, \
              typename T, typename A, typename B>                                                                      \
    void Name(const LocalTensor<T>& dst, const A& src0, const B& src1, int32_t count, npuemu::Site site = {})          \
    {                                                                                                                  \
        NPUEMU_USING_TYPESET;                                                                                          \
        npuemu::enterTyped<T>(#Name, site, arch22, arch35);                                                            \
        npuemu::withScalar<T, config.scalarTensorIndex>(                                                               \
            npuemu::element::function, src0, src1, [&](auto unary, const LocalTensor<T>& src) {                        \
                npuemu::mapElements(unary, npuemu::effectiveCount(count, isSetMask), dst, src);                        \
            });                                                                                                        \
    }                                                                                                                  \
    template <typename = BinaryDefaultType, bool isSetMask = true, const BinaryConfig& config = DEFAULT_BINARY_CONFIG, \
              typename T, typename A, typename B>                                                                      \
    void Name(const LocalTensor<T>& dst, const A& src0, const B& src1, npuemu::Mask mask, uint8_t repeatTime,          \
              const UnaryRepeatParams& strides, npuemu::Site site = {})                                                \
    {                                                                                                                  \
        NPUEMU_USING_TYPESET;                                                                                          \
        npuemu::enterTyped<T>(#Name, site, arch22, arch35);                                                            \
        npuemu::withScalar<T, config.scalarTensorIndex>(                                                               \
            npuemu::element::function, src0, src1, [&](auto unary, const LocalTensor<T>& src) {                        \
                npuemu::mapLanes(unary, {mask, isSetMask, repeatTime, npuemu::lanesOf<T>()},                           \
                                 npuemu::dstOperand(dst, strides), npuemu::srcOperand(src, strides));                  \
            });                                                                                                        \
    }

NPUEMU_WITH_SCALAR(Adds, Add, BASIC, BASIC | BF16 | INT8S | INT64S | COMPLEX)
NPUEMU_WITH_SCALAR(Ands, And, NONE, INT16S | INT64S)
NPUEMU_WITH_SCALAR(Divs, Div, NONE, FLOATS | INT64S | COMPLEX)
NPUEMU_WITH_SCALAR(LeakyRelu, LeakyRelu, FLOATS, FLOATS)
NPUEMU_WITH_SCALAR(Maxs, Max, BASIC, BASIC | BF16 | INT8S | INT64S)
NPUEMU_WITH_SCALAR(Mins, Min, BASIC, BASIC | BF16 | INT8S | INT64S)
NPUEMU_WITH_SCALAR(Muls, Mul, BASIC, BASIC | BF16 | INT64S | COMPLEX)
NPUEMU_WITH_SCALAR(Ors, Or, NONE, INT16S | INT64S)
NPUEMU_WITH_SCALAR(ShiftLeft, ShiftLeft, INT16S | INT32S, INTEGERS)
NPUEMU_WITH_SCALAR(ShiftRight, ShiftRight, INT16S | INT32S, INTEGERS)
NPUEMU_WITH_SCALAR(Subs, Sub, NONE, BASIC | BF16 | INT64S | COMPLEX)

// The shifts also take a distance for each element.
#define NPUEMU_SHIFT_BY_TENSOR(Name)                                                                                   \
    template <typename T, typename U>                                                                                  \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<U>& distances, int32_t count,    \
              npuemu::Site site = {})                                                                                  \
    {                                                                                                                  \
        npuemu::enterTyped<T>(#Name, site, typeset::NONE, typeset::INTEGERS);                                          \
        npuemu::mapElements(npuemu::element::Name, count, dst, src, distances);                                        \
    }

NPUEMU_SHIFT_BY_TENSOR(ShiftLeft)
NPUEMU_SHIFT_BY_TENSOR(ShiftRight)

template <typename T, bool isSetMask = true>
void ShiftRight(const LocalTensor<T>& dst, const LocalTensor<T>& src, npuemu::Same<T> distance, npuemu::Mask mask,
                uint8_t repeatTime, const UnaryRepeatParams& strides, bool rounds, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("ShiftRight", site, typeset::INT16S | typeset::INT32S, typeset::INTEGERS);
    const auto shift = [=](T value) {
        const bool carries = rounds && std::is_signed_v<T> && distance > 0;
        return npuemu::element::ShiftRight(value, distance) +
               (carries ? npuemu::element::ShiftRight(value, distance - 1) & 1 : 0);
    };
    npuemu::mapLanes(shift, {mask, isSetMask, repeatTime, npuemu::lanesOf<T>()}, npuemu::dstOperand(dst, strides),
                     npuemu::srcOperand(src, strides));
}

// These also read dst, as `d`. Their sources may be narrower than it.
#define NPUEMU_ACCUMULATING(Name, expression, arch22, arch35)                                                          \
    template <typename T, typename U>                                                                                  \
    void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src0, const LocalTensor<U>& src1, int32_t count,        \
              npuemu::Site site = {})                                                                                  \
    {                                                                                                                  \
        NPUEMU_USING_TYPESET;                                                                                          \
        npuemu::enterTyped<T>(#Name, site, arch22, arch35);                                                            \
        npuemu::mapElements([](auto d, auto a, auto b) { return expression; }, count, dst, dst, src0, src1);           \
    }                                                                                                                  \
    template <typename T, typename U, bool isSetMask = true>                                                           \
    void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src0, const LocalTensor<U>& src1, npuemu::Mask mask,    \
              uint8_t repeatTime, const BinaryRepeatParams& strides, npuemu::Site site = {})                           \
    {                                                                                                                  \
        NPUEMU_USING_TYPESET;                                                                                          \
        npuemu::enterTyped<T>(#Name, site, arch22, arch35);                                                            \
        const auto out = npuemu::dstOperand(dst, strides);                                                             \
        npuemu::mapLanes([](auto d, auto a, auto b) { return expression; },                                            \
                         {mask, isSetMask, repeatTime, npuemu::lanesOf<T, U>()}, out, out,                             \
                         npuemu::src0Operand(src0, strides), npuemu::src1Operand(src1, strides));                      \
    }                                                                                                                  \
    template <typename T, bool isSetMask>                                                                              \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, npuemu::Mask mask,    \
              uint8_t repeatTime, const BinaryRepeatParams& strides, npuemu::Site site = {})                           \
    {                                                                                                                  \
        Name<T, T, isSetMask>(dst, src0, src1, mask, repeatTime, strides, site);                                       \
    }

NPUEMU_ACCUMULATING(FusedMulAdd, npuemu::element::MulAdd(a, d, b), FLOATS, FLOATS | BF16 | INT64S)
NPUEMU_ACCUMULATING(MulAddDst, npuemu::element::MulAdd(a, b, d), FLOATS, FLOATS | INT64S)
NPUEMU_ACCUMULATING(MulAddRelu, npuemu::element::Relu(npuemu::element::MulAdd(a, d, b)), FLOATS, FLOATS | INT64S)

#undef NPUEMU_UNARY
#undef NPUEMU_BINARY
#undef NPUEMU_WITH_SCALAR
#undef NPUEMU_SHIFT_BY_TENSOR
#undef NPUEMU_ACCUMULATING

template <typename T>
void Abs(const LocalTensor<T>& dst, const LocalTensor<Complex<T>>& src, int32_t count, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("Abs", site, typeset::NONE, typeset::FLOATS);
    npuemu::mapElements([](complex64 value) { return std::hypot(value.real, value.imag); }, count, dst, src);
}

template <typename T, typename U>
void ExpSub(const LocalTensor<T>& dst, const LocalTensor<U>& src0, const LocalTensor<U>& src1, int32_t count,
            npuemu::Site site = {})
{
    npuemu::enterTyped<U>("ExpSub", site, typeset::NONE, typeset::FLOATS);
    npuemu::mapElements(npuemu::element::ExpSub, count, dst, src0, src1);
}

template <typename T, typename U>
void Axpy(const LocalTensor<T>& dst, const LocalTensor<U>& src, npuemu::Same<U> scalar, int32_t count,
          npuemu::Site site = {})
{
    npuemu::enterTyped<T>("Axpy", site, typeset::FLOATS, typeset::FLOATS | typeset::BF16 | typeset::INT64S);
    const auto axpy = [=](auto y, auto x) { return npuemu::element::MulAdd(x, npuemu::widen(scalar), y); };
    npuemu::mapElements(axpy, count, dst, dst, src);
}

template <typename T, typename U, bool isSetMask = true>
void Axpy(const LocalTensor<T>& dst, const LocalTensor<U>& src, npuemu::Same<U> scalar, npuemu::Mask mask,
          uint8_t repeatTime, const UnaryRepeatParams& strides, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("Axpy", site, typeset::FLOATS, typeset::FLOATS | typeset::BF16);
    const auto axpy = [=](auto y, auto x) { return npuemu::element::MulAdd(x, npuemu::widen(scalar), y); };
    const auto out = npuemu::dstOperand(dst, strides);
    npuemu::mapLanes(axpy, {mask, isSetMask, repeatTime, npuemu::lanesOf<T, U>()}, out, out,
                     npuemu::srcOperand(src, strides));
}

} // namespace AscendC
