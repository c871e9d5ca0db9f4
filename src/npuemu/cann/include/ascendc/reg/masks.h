// Making masks, comparing into them, and computing with them.
#pragma once

#include "ascendc/reg/registers.h"

namespace AscendC::Reg {

enum class MaskPattern { ALL, VL1, VL2, VL3, VL4, VL8, VL16, VL32, VL64, VL128, M3, M4, H, Q, ALLF = 15 };

template <typename T, MaskPattern pattern = MaskPattern::ALL, const RegTrait& regTrait = RegTraitNumOne>
MaskReg CreateMask()
{
    constexpr int LANES = RegTensor<T, regTrait>::LANES;
    constexpr int LEADING[] = {LANES, 1, 2, 3, 4, 8, 16, 32, 64, 128, LANES, LANES, LANES / 2, LANES / 4, 0, 0};
    constexpr int END = LEADING[static_cast<int>(pattern)];
    constexpr int EVERY = pattern == MaskPattern::M3 ? 3 : pattern == MaskPattern::M4 ? 4 : 1;
    return npuemu::reg::maskWhere(LANES, [](int lane) { return lane < END && lane % EVERY == 0; });
}

// Enables as many lanes as remain, and takes them off `remaining`.
template <typename T, const RegTrait& regTrait = RegTraitNumOne>
MaskReg UpdateMask(uint32_t& remaining)
{
    constexpr uint32_t LANES = RegTensor<T, regTrait>::LANES;
    const uint32_t taken = remaining < LANES ? remaining : LANES;
    remaining -= taken;
    return npuemu::reg::maskWhere(LANES, [=](uint32_t lane) { return lane < taken; });
}

template <typename T>
MaskReg MoveMask()
{
    const auto* bits = reinterpret_cast<const uint8_t*>(npuemu::core().mask);
    return npuemu::reg::maskWhere(MaskReg::BITS, [=](int bit) { return npuemu::getBit(bits, bit / sizeof(T)); });
}

template <typename = DefaultType, int16_t offset, typename R>
void MaskGenWithRegTensor(MaskReg& dst, const R& src)
{
    constexpr int WIDTH = sizeof(npuemu::reg::Lane<R>);
    const auto* bits = reinterpret_cast<const uint8_t*>(src.lanes);
    dst = npuemu::reg::maskWhere(MaskReg::BITS,
                                 [=](int bit) { return npuemu::getBit(bits, offset * R::LANES + bit / WIDTH); });
}

template <typename = DefaultType, CMPMODE mode = CMPMODE::EQ, typename R>
void Compare(MaskReg& dst, const R& src0, const R& src1, const MaskReg& mask, npuemu::Site site = {})
{
    npuemu::enter("Reg::Compare", site);
    mask.requireSet();
    dst = npuemu::reg::maskWhere(R::LANES, [&](int lane) {
        return mask.has(lane, R::LANES) && npuemu::compare(src0.lanes[lane], src1.lanes[lane], mode);
    });
}

template <typename = DefaultType, CMPMODE mode = CMPMODE::EQ, typename R, typename Scalar>
void Compares(MaskReg& dst, const R& src, Scalar scalar, const MaskReg& mask, npuemu::Site site = {})
{
    npuemu::enter("Reg::Compares", site);
    mask.requireSet();
    const auto value = static_cast<npuemu::reg::Lane<R>>(scalar);
    dst = npuemu::reg::maskWhere(
        R::LANES, [&](int lane) { return mask.has(lane, R::LANES) && npuemu::compare(src.lanes[lane], value, mode); });
}

template <typename = DefaultType, typename R, typename = npuemu::reg::Lane<R>>
void Select(R& dst, const R& src0, const R& src1, const MaskReg& mask, npuemu::Site site = {})
{
    npuemu::enter("Reg::Select", site);
    mask.requireSet();
    npuemu::reg::fill(dst, [&](int lane) { return (mask.has(lane, R::LANES) ? src0 : src1).lanes[lane]; });
}

// `a`, `b` and `m` are eight bits of src0, src1 and the mask.
#define NPUEMU_MASK_LOGIC(Name, expression)                                                                            \
    inline void Name(MaskReg& dst, const MaskReg& src0, const MaskReg& src1, const MaskReg& mask,                      \
                     npuemu::Site site = {})                                                                           \
    {                                                                                                                  \
        npuemu::enter("Reg::" #Name, site);                                                                            \
        mask.requireSet();                                                                                             \
        for (size_t at = 0; at < sizeof dst.bits; ++at) {                                                              \
            const uint8_t a = src0.bits[at], b = src1.bits[at], m = mask.bits[at];                                     \
            dst.bits[at] = expression;                                                                                 \
        }                                                                                                              \
        dst.isSet = true;                                                                                              \
    }

NPUEMU_MASK_LOGIC(And, a & b & m)
NPUEMU_MASK_LOGIC(Or, (a | b) & m)
NPUEMU_MASK_LOGIC(Xor, (a ^ b) & m)
NPUEMU_MASK_LOGIC(Select, (a & m) | (b & ~m))

#undef NPUEMU_MASK_LOGIC

inline void Not(MaskReg& dst, const MaskReg& src, const MaskReg& mask, npuemu::Site site = {})
{
    Xor(dst, src, mask, mask, site);
}

inline void Move(MaskReg& dst, const MaskReg& src, const MaskReg& mask, npuemu::Site site = {})
{
    And(dst, src, src, mask, site);
}

inline void Move(MaskReg& dst, const MaskReg& src) { dst = src; }

// The even bits of src become one half of dst.
template <HighLowPart part = HighLowPart::LOWEST>
void Pack(MaskReg& dst, const MaskReg& src)
{
    constexpr int HALF = MaskReg::BITS / 2;
    dst = npuemu::reg::maskWhere(MaskReg::BITS, [&](int bit) {
        return bit / HALF == static_cast<int>(part) && src.has(bit % HALF, HALF);
    });
}

template <HighLowPart part = HighLowPart::LOWEST>
void UnPack(MaskReg& dst, const MaskReg& src)
{
    constexpr int HALF = MaskReg::BITS / 2;
    constexpr int FIRST = static_cast<int>(part) * HALF;
    dst = npuemu::reg::maskWhere(HALF, [&](int bit) { return npuemu::getBit(src.bits, FIRST + bit); });
}

} // namespace AscendC::Reg
