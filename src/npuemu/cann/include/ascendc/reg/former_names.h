// The register API's names from before CANN 9, which many ops still use.
#pragma once

#include "ascendc/reg/arithmetic.h"
#include "ascendc/reg/load.h"
#include "ascendc/reg/rearrange.h"
#include "ascendc/reg/reduce.h"
#include "ascendc/reg/store.h"

namespace npuemu::reg {

// The element type that the caller spelled out, or else that of whichever argument is a pointer.
template <typename Given, typename A, typename B>
using GivenOrPointee = std::conditional_t<
    std::is_same_v<Given, DefaultType>,
    std::remove_pointer_t<std::decay_t<std::conditional_t<std::is_pointer_v<std::decay_t<A>>, A, B>>>, Given>;

} // namespace npuemu::reg

namespace AscendC::Reg {

// One overload for each number of arguments, since a parameter pack could not be followed by the caller's line.
// Each drops out where the current name does not take the arguments, so one former name may stand for two.
#define NPUEMU_FORWARD(Former, Current, typenames, parameters, ...)                                                    \
    template <typename T = DefaultType, auto... options, NPUEMU_LIST typenames>                                        \
    auto Former(NPUEMU_LIST parameters, npuemu::Site site = {})                                                        \
        ->decltype(Current<NPUEMU_TYPE, options...>(__VA_ARGS__, site))                                                \
    {                                                                                                                  \
        Current<NPUEMU_TYPE, options...>(__VA_ARGS__, site);                                                           \
    }

#define NPUEMU_LIST(...) __VA_ARGS__
#define NPUEMU_TYPE npuemu::reg::GivenOrPointee<T, A, B>

#define NPUEMU_FORMER_NAME(Former, Current)                                                                            \
    NPUEMU_FORWARD(Former, Current, (typename A, typename B), (A && a, B && b), a, b)                                  \
    NPUEMU_FORWARD(Former, Current, (typename A, typename B, typename C), (A && a, B && b, C && c), a, b, c)           \
    NPUEMU_FORWARD(Former, Current, (typename A, typename B, typename C, typename D),                                  \
                   (A && a, B && b, C && c, D && d), a, b, c, d)                                                       \
    NPUEMU_FORWARD(Former, Current, (typename A, typename B, typename C, typename D, typename E),                      \
                   (A && a, B && b, C && c, D && d, E && e), a, b, c, d, e)

NPUEMU_FORMER_NAME(CompareScalar, Compares)
NPUEMU_FORMER_NAME(Copy, Move)
NPUEMU_FORMER_NAME(DataCopy, LoadAlign)
NPUEMU_FORMER_NAME(DataCopy, StoreAlign)
NPUEMU_FORMER_NAME(DataCopyGather, Gather)
NPUEMU_FORMER_NAME(DataCopyScatter, Scatter)
NPUEMU_FORMER_NAME(DataCopyUnAlign, LoadUnAlign)
NPUEMU_FORMER_NAME(DataCopyUnAlign, StoreUnAlign)
NPUEMU_FORMER_NAME(DataCopyUnAlignPost, StoreUnAlignPost)
NPUEMU_FORMER_NAME(DataCopyUnAlignPre, LoadUnAlignPre)
NPUEMU_FORMER_NAME(FusedMulDstAdd, MulDstAdd)
NPUEMU_FORMER_NAME(GatherMask, Squeeze)
NPUEMU_FORMER_NAME(Mula, MulAddDst)

#define NPUEMU_FORMER_REDUCE(Name, TYPE)                                                                               \
    template <typename = DefaultType, typename = DefaultType, MaskMergeMode = MaskMergeMode::ZEROING, typename R,      \
              typename Source>                                                                                         \
    void Name(R& dst, const Source& src, const MaskReg& mask, npuemu::Site site = {})                                  \
    {                                                                                                                  \
        Reduce<ReduceType::TYPE>(dst, src, mask, site);                                                                \
    }                                                                                                                  \
    template <typename = DefaultType, MaskMergeMode = MaskMergeMode::ZEROING, typename R>                              \
    void Name##WithDataBlock(R& dst, const R& src, const MaskReg& mask, npuemu::Site site = {})                        \
    {                                                                                                                  \
        ReduceDataBlock<ReduceType::TYPE>(dst, src, mask, site);                                                       \
    }

NPUEMU_FORMER_REDUCE(ReduceSum, SUM)
NPUEMU_FORMER_REDUCE(ReduceMax, MAX)
NPUEMU_FORMER_REDUCE(ReduceMin, MIN)

#undef NPUEMU_FORWARD
#undef NPUEMU_LIST
#undef NPUEMU_TYPE
#undef NPUEMU_FORMER_NAME
#undef NPUEMU_FORMER_REDUCE

#define NPUEMU_FORMER_LOGIC(Former, Current)                                                                           \
    inline void Former(MaskReg& dst, const MaskReg& a, const MaskReg& b, const MaskReg& mask, npuemu::Site site = {})  \
    {                                                                                                                  \
        Current(dst, a, b, mask, site);                                                                                \
    }

NPUEMU_FORMER_LOGIC(MaskAnd, And)
NPUEMU_FORMER_LOGIC(MaskOr, Or)
NPUEMU_FORMER_LOGIC(MaskXor, Xor)
NPUEMU_FORMER_LOGIC(MaskSel, Select)

#undef NPUEMU_FORMER_LOGIC

inline void MaskNot(MaskReg& dst, const MaskReg& src, const MaskReg& mask, npuemu::Site site = {})
{
    Not(dst, src, mask, site);
}

template <HighLowPart part = HighLowPart::LOWEST>
void MaskPack(MaskReg& dst, const MaskReg& src)
{
    Pack<part>(dst, src);
}

template <HighLowPart part = HighLowPart::LOWEST>
void MaskUnPack(MaskReg& dst, const MaskReg& src)
{
    UnPack<part>(dst, src);
}

template <typename T>
void MaskInterleave(MaskReg& dst0, MaskReg& dst1, const MaskReg& src0, const MaskReg& src1)
{
    Interleave<T>(dst0, dst1, src0, src1);
}

template <typename T>
void MaskDeInterleave(MaskReg& dst0, MaskReg& dst1, const MaskReg& src0, const MaskReg& src1)
{
    DeInterleave<T>(dst0, dst1, src0, src1);
}

} // namespace AscendC::Reg

// The compiler's own form of UpdateMask.
enum PostUpdate { POST_UPDATE };

inline auto plt_b8(uint32_t& remaining, PostUpdate) { return AscendC::Reg::UpdateMask<uint8_t>(remaining); }
inline auto plt_b16(uint32_t& remaining, PostUpdate) { return AscendC::Reg::UpdateMask<uint16_t>(remaining); }
inline auto plt_b32(uint32_t& remaining, PostUpdate) { return AscendC::Reg::UpdateMask<uint32_t>(remaining); }
