// Lane-wise arithmetic and logic on registers. Each table row gives the types taken.
#pragma once

#include "ascendc/reg/masks.h"

namespace npuemu::reg {

// Adds with a carry in and out. Subtraction is addition of the complement, so its carry means "no borrow".
template <bool subtracts, typename R, typename CarryIn>
void addWithCarry(MaskReg& carry, R& dst, const R& src0, const R& src1, const MaskReg& mask, CarryIn carryIn)
{
    const auto sum = [&](int lane) {
        const uint32_t a = src0.lanes[lane], b = src1.lanes[lane];
        return uint64_t{a} + (subtracts ? ~b : b) + carryIn(lane);
    };
    const MaskReg out = maskWhere(R::LANES, [&](int lane) { return mask.has(lane, R::LANES) && sum(lane) >> 32 != 0; });
    fillMasked<MaskMergeMode::ZEROING>(dst, mask, sum);
    carry = out;
}

} // namespace npuemu::reg

namespace AscendC::Reg {

#define NPUEMU_SPECIFIC_MODE(Name, ...)                                                                                \
    struct Name##SpecificMode {                                                                                        \
        MaskMergeMode mrgMode = MaskMergeMode::ZEROING;                                                                \
        __VA_ARGS__ Name##Algo algo = Name##Algo::INTRINSIC;                                                           \
    };

NPUEMU_SPECIFIC_MODE(Exp)
NPUEMU_SPECIFIC_MODE(Ln)
NPUEMU_SPECIFIC_MODE(Log)
NPUEMU_SPECIFIC_MODE(Log2)
NPUEMU_SPECIFIC_MODE(Log10)
NPUEMU_SPECIFIC_MODE(Div, bool precisionMode = false;)
NPUEMU_SPECIFIC_MODE(Sqrt, bool precisionMode = false;)

#define NPUEMU_UNARY(Name, function, types)                                                                            \
    template <typename = DefaultType, auto mode = MaskMergeMode::ZEROING, typename R, typename = npuemu::reg::Lane<R>> \
    void Name(R& dst, const R& src, const MaskReg& mask, npuemu::Site site = {})                                       \
    {                                                                                                                  \
        NPUEMU_USING_TYPESET;                                                                                          \
        npuemu::reg::enterLanes<R>("Reg::" #Name, site, types);                                                        \
        npuemu::reg::map<mode>(npuemu::underOptions<npuemu::reg::Lane<R>>(npuemu::element::function, mode),            \
                               mask, dst, src);                                                                        \
    }

NPUEMU_UNARY(Abs, Abs, FLOATS | SIGNED)
NPUEMU_UNARY(Exp, Exp, FLOATS)
NPUEMU_UNARY(Ln, Ln, FLOATS)
NPUEMU_UNARY(Log, Ln, FLOATS)
NPUEMU_UNARY(Log2, Log2, FLOATS)
NPUEMU_UNARY(Log10, Log10, FLOATS)
NPUEMU_UNARY(Neg, Neg, FLOATS | SIGNED)
NPUEMU_UNARY(Not, Not, FLOATS | INTEGERS)
NPUEMU_UNARY(Relu, Relu, FLOATS | I32 | I64)
NPUEMU_UNARY(Sqrt, Sqrt, FLOATS)

// The last arguments are the function's operands.
#define NPUEMU_BINARY(Name, function, types, ...)                                                                      \
    template <typename = DefaultType, auto mode = MaskMergeMode::ZEROING, typename R, typename = npuemu::reg::Lane<R>> \
    void Name(R& dst, const R& src0, const R& src1, const MaskReg& mask, npuemu::Site site = {})                       \
    {                                                                                                                  \
        NPUEMU_USING_TYPESET;                                                                                          \
        npuemu::reg::enterLanes<R>("Reg::" #Name, site, types);                                                        \
        npuemu::reg::map<mode>(npuemu::underOptions<npuemu::reg::Lane<R>>(npuemu::element::function, mode),            \
                               mask, dst, __VA_ARGS__);                                                                \
    }

NPUEMU_BINARY(AbsSub, AbsSub, FLOATS | I64, src0, src1)
NPUEMU_BINARY(Add, Add, NUMBERS | COMPLEX, src0, src1)
NPUEMU_BINARY(And, And, NUMBERS | BOOL, src0, src1)
NPUEMU_BINARY(Div, Div, FLOATS | INT16S | INT32S | INT64S | COMPLEX, src0, src1)
NPUEMU_BINARY(Max, Max, NUMBERS, src0, src1)
NPUEMU_BINARY(Min, Min, NUMBERS, src0, src1)
NPUEMU_BINARY(Mul, Mul, WORDS | INT64S | COMPLEX, src0, src1)
NPUEMU_BINARY(MulAddDst, MulAdd, WORDS | INT64S, src0, src1, dst)
NPUEMU_BINARY(MulDstAdd, MulAdd, FLOATS | BF16, dst, src0, src1)
NPUEMU_BINARY(Or, Or, NUMBERS | BOOL, src0, src1)
NPUEMU_BINARY(Prelu, LeakyRelu, FLOATS, src0, src1)
NPUEMU_BINARY(Sub, Sub, NUMBERS | COMPLEX, src0, src1)
NPUEMU_BINARY(Xor, Xor, NUMBERS | BOOL, src0, src1)

// In the last arguments, `x` is a lane of src, `s` the scalar and `d` a lane of dst.
#define NPUEMU_WITH_SCALAR(Name, function, types, ...)                                                                 \
    template <typename = DefaultType, typename Scalar, MaskMergeMode mode = MaskMergeMode::ZEROING, typename R>        \
    void Name(R& dst, const R& src, Scalar scalar, const MaskReg& mask, npuemu::Site site = {})                        \
    {                                                                                                                  \
        NPUEMU_USING_TYPESET;                                                                                          \
        using T = npuemu::reg::Lane<R>;                                                                                \
        npuemu::reg::enterLanes<R>("Reg::" #Name, site, types);                                                        \
        npuemu::reg::fillMasked<mode>(dst, mask, [&, s = static_cast<T>(scalar)](int lane) {                           \
            const T x = src.lanes[lane], d = dst.lanes[lane];                                                          \
            return npuemu::element::apply<T>(npuemu::element::function, __VA_ARGS__);                                  \
        });                                                                                                            \
    }

NPUEMU_WITH_SCALAR(Adds, Add, NUMBERS | COMPLEX, x, s)
NPUEMU_WITH_SCALAR(Axpy, MulAdd, FLOATS | INT64S, x, s, d)
NPUEMU_WITH_SCALAR(LeakyRelu, LeakyRelu, FLOATS, x, s)
NPUEMU_WITH_SCALAR(Maxs, Max, NUMBERS, x, s)
NPUEMU_WITH_SCALAR(Mins, Min, NUMBERS, x, s)
NPUEMU_WITH_SCALAR(Muls, Mul, WORDS | INT64S | COMPLEX, x, s)
NPUEMU_WITH_SCALAR(ShiftLefts, ShiftLeft, INTEGERS, x, s)
NPUEMU_WITH_SCALAR(ShiftRights, ShiftRight, INTEGERS, x, s)

#define NPUEMU_SHIFT(Name)                                                                                             \
    template <typename = DefaultType, typename = DefaultType, MaskMergeMode mode = MaskMergeMode::ZEROING, typename R, \
              typename Distances>                                                                                      \
    void Name(R& dst, const R& src, const Distances& distances, const MaskReg& mask, npuemu::Site site = {})           \
    {                                                                                                                  \
        npuemu::reg::enterLanes<R>("Reg::" #Name, site, typeset::INTEGERS);                                            \
        npuemu::reg::map<mode>(npuemu::element::Name, mask, dst, src, distances);                                      \
    }

NPUEMU_SHIFT(ShiftLeft)
NPUEMU_SHIFT(ShiftRight)

#define NPUEMU_WITH_CARRY(Name, subtracts)                                                                             \
    template <typename = DefaultType, typename R>                                                                      \
    void Name(MaskReg& carry, R& dst, const R& src0, const R& src1, const MaskReg& mask, npuemu::Site site = {})       \
    {                                                                                                                  \
        npuemu::reg::enterLanes<R>("Reg::" #Name, site, typeset::INT32S);                                              \
        npuemu::reg::addWithCarry<subtracts>(carry, dst, src0, src1, mask, [](int) { return subtracts; });             \
    }                                                                                                                  \
    template <typename = DefaultType, typename R>                                                                      \
    void Name##C(MaskReg& carry, R& dst, const R& src0, const R& src1, const MaskReg& carryIn, const MaskReg& mask,    \
                 npuemu::Site site = {})                                                                               \
    {                                                                                                                  \
        npuemu::reg::enterLanes<R>("Reg::" #Name "C", site, typeset::INT32S);                                          \
        npuemu::reg::addWithCarry<subtracts>(carry, dst, src0, src1, mask,                                             \
                                             [&](int lane) { return carryIn.has(lane, R::LANES); });                   \
    }

NPUEMU_WITH_CARRY(Add, false)
NPUEMU_WITH_CARRY(Sub, true)

#undef NPUEMU_SPECIFIC_MODE
#undef NPUEMU_UNARY
#undef NPUEMU_BINARY
#undef NPUEMU_WITH_SCALAR
#undef NPUEMU_SHIFT
#undef NPUEMU_WITH_CARRY

template <typename = DefaultType, typename R>
void Mull(R& low, R& high, const R& src0, const R& src1, const MaskReg& mask, npuemu::Site site = {})
{
    npuemu::reg::enterLanes<R>("Reg::Mull", site, typeset::INT32S);
    const auto product = [a = src0, b = src1](int lane) { return int64_t{a.lanes[lane]} * b.lanes[lane]; };
    npuemu::reg::fillMasked<MaskMergeMode::ZEROING>(low, mask, product);
    npuemu::reg::fillMasked<MaskMergeMode::ZEROING>(high, mask, [&](int lane) { return product(lane) >> 32; });
}

} // namespace AscendC::Reg
