// Filling registers, and moving lanes about.
#pragma once

#include "ascendc/reg/registers.h"

namespace npuemu::reg {

// Lane `at` of the two results laid end to end comes from this lane of the two sources laid end to end.
template <bool interleaves>
constexpr int shuffled(int at, int lanes)
{
    return interleaves ? at % 2 * lanes + at / 2 : at % lanes * 2 + at / lanes;
}

} // namespace npuemu::reg

namespace AscendC::Reg {

enum class IndexOrder { INCREASE_ORDER, DECREASE_ORDER };
enum class GatherMaskMode { NO_STORE_REG, STORE_REG };

template <typename = DefaultType, typename Scalar, typename R, typename = npuemu::reg::Lane<R>>
void Duplicate(R& dst, Scalar value)
{
    npuemu::reg::fill(dst, [=](int) { return value; });
}

template <typename = DefaultType, MaskMergeMode mode = MaskMergeMode::ZEROING, typename Scalar, typename R,
          typename = std::enable_if_t<!std::is_same_v<Scalar, R>>>
void Duplicate(R& dst, Scalar value, const MaskReg& mask, npuemu::Site site = {})
{
    using T = npuemu::reg::Lane<R>;
    npuemu::enter("Reg::Duplicate", site);
    if (mode == MaskMergeMode::ZEROING && npuemu::bitCast<npuemu::Bits<T>>(static_cast<T>(value)) == 0) {
        return Duplicate(dst, value); // the mask does not matter, and kernels leave it unset
    }
    npuemu::reg::fillMasked<mode>(dst, mask, [=](int) { return value; });
}

template <typename = DefaultType, HighLowPart part = HighLowPart::LOWEST, MaskMergeMode mode = MaskMergeMode::ZEROING,
          typename R>
void Duplicate(R& dst, const R& src, const MaskReg& mask)
{
    const auto value = src.lanes[part == HighLowPart::LOWEST ? 0 : R::LANES - 1];
    npuemu::reg::fillMasked<mode>(dst, mask, [=](int) { return value; });
}

template <typename = DefaultType, IndexOrder order = IndexOrder::INCREASE_ORDER, typename Scalar, typename R>
void Arange(R& dst, Scalar lowest, npuemu::Site site = {})
{
    npuemu::reg::enterLanes<R>("Reg::Arange", site, typeset::FLOATS | typeset::SIGNED);
    const auto start = npuemu::widen(static_cast<npuemu::reg::Lane<R>>(lowest));
    npuemu::reg::fill(
        dst, [=](int lane) { return start + (order == IndexOrder::INCREASE_ORDER ? lane : R::LANES - 1 - lane); });
}

template <typename = DefaultType, MaskMergeMode mode = MaskMergeMode::MERGING, typename R,
          typename = npuemu::reg::Lane<R>>
void Move(R& dst, const R& src, const MaskReg& mask, npuemu::Site = {})
{
    npuemu::reg::fillMasked<mode>(dst, mask, [&](int lane) { return src.lanes[lane]; });
}

template <typename = DefaultType, typename R, typename = npuemu::reg::Lane<R>>
void Move(R& dst, const R& src, npuemu::Site = {})
{
    dst = src;
}

template <typename = DefaultType, typename = DefaultType, typename R, typename Indices>
void Gather(R& dst, const R& src, const Indices& indices)
{
    npuemu::reg::fill(dst, [&](int lane) { return src.lanes[static_cast<uint64_t>(indices.lanes[lane]) % R::LANES]; });
}

#define NPUEMU_SHUFFLE(Name, interleaves)                                                                              \
    template <typename = DefaultType, typename R, typename = npuemu::reg::Lane<R>>                                     \
    void Name(R& dst0, R& dst1, const R& src0, const R& src1)                                                          \
    {                                                                                                                  \
        const R sources[] = {src0, src1};                                                                              \
        for (int at = 0; at < 2 * R::LANES; ++at) {                                                                    \
            const int from = npuemu::reg::shuffled<interleaves>(at, R::LANES);                                         \
            (at < R::LANES ? dst0 : dst1).lanes[at % R::LANES] = sources[from / R::LANES].lanes[from % R::LANES];      \
        }                                                                                                              \
    }                                                                                                                  \
    template <typename T>                                                                                              \
    void Name(MaskReg& dst0, MaskReg& dst1, const MaskReg& src0, const MaskReg& src1)                                  \
    {                                                                                                                  \
        constexpr int WIDTH = sizeof(T), BITS = MaskReg::BITS;                                                         \
        const MaskReg sources[] = {src0, src1};                                                                        \
        dst0.isSet = dst1.isSet = true;                                                                                \
        for (int at = 0; at < 2 * BITS; ++at) {                                                                        \
            const int from = npuemu::reg::shuffled<interleaves>(at / WIDTH, BITS / WIDTH) * WIDTH + at % WIDTH;        \
            npuemu::setBit((at < BITS ? dst0 : dst1).bits, at % BITS, sources[from / BITS].has(from % BITS, BITS));    \
        }                                                                                                              \
    }

NPUEMU_SHUFFLE(Interleave, true)
NPUEMU_SHUFFLE(DeInterleave, false)

#undef NPUEMU_SHUFFLE

// The low half of each lane goes to one half of dst.
template <typename = DefaultType, typename = DefaultType, HighLowPart part = HighLowPart::LOWEST, typename R,
          typename Source, typename = npuemu::reg::Lane<R>>
void Pack(R& dst, const Source& src)
{
    npuemu::reg::fill(dst, [&](int lane) {
        return lane / Source::LANES == static_cast<int>(part) ? src.lanes[lane % Source::LANES] : 0;
    });
}

template <typename = DefaultType, typename = DefaultType, HighLowPart part = HighLowPart::LOWEST, typename R,
          typename Source, typename = npuemu::reg::Lane<R>>
void UnPack(R& dst, const Source& src)
{
    constexpr int FIRST = static_cast<int>(part) * R::LANES;
    npuemu::reg::fill(dst, [&](int lane) { return src.lanes[(FIRST + lane) % Source::LANES]; });
}

// Moves the enabled lanes to the front.
template <typename = DefaultType, GatherMaskMode mode = GatherMaskMode::NO_STORE_REG, typename R>
void Squeeze(R& dst, const R& src, const MaskReg& mask, npuemu::Site = {})
{
    int kept = 0;
    for (int lane = 0; lane < R::LANES; ++lane) {
        if (mask.has(lane, R::LANES)) {
            dst.lanes[kept++] = src.lanes[lane];
        }
    }
    memset(dst.lanes + kept, 0, (R::LANES - kept) * sizeof *dst.lanes);
    if (mode == GatherMaskMode::STORE_REG) {
        npuemu::core().squeezedBytes += kept * sizeof *dst.lanes;
    }
}

// Each lane gets the number of enabled lanes before it.
template <typename = DefaultType, typename R>
void Unsqueeze(R& dst, const MaskReg& mask)
{
    for (int lane = 0, before = 0; lane < R::LANES; before += mask.has(lane++, R::LANES)) {
        dst.lanes[lane] = before;
    }
}

} // namespace AscendC::Reg
