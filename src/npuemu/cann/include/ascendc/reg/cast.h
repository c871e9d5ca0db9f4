// Conversions between registers. The wider type sets the number of lanes, and the layout says which narrow lane of each
// group takes part. The mask always refers to the source's lanes.
#pragma once

#include "ascendc/cast.h"
#include "ascendc/reg/registers.h"

namespace AscendC::Reg {

enum class SatMode { UNKNOWN = -1, NO_SAT, SAT };

struct CastTrait {
    RegLayout layoutMode = RegLayout::UNKNOWN;
    SatMode satMode = SatMode::UNKNOWN;
    MaskMergeMode mrgMode = MaskMergeMode::UNKNOWN;
    RoundMode roundMode = RoundMode::UNKNOWN;
};

} // namespace AscendC::Reg

namespace npuemu::reg {

inline constexpr CastTrait DEFAULT_CAST{RegLayout::ZERO, SatMode::SAT, MaskMergeMode::ZEROING, RoundMode::CAST_RINT};

// `value` takes the index of a source lane.
template <typename Source, typename R, typename Value>
void convertLanes(R& dst, const MaskReg& mask, RegLayout layout, MaskMergeMode mode, Value value)
{
    constexpr int GROUPS = R::LANES < Source::LANES ? R::LANES : Source::LANES;
    constexpr int IN = Source::LANES / GROUPS, OUT = R::LANES / GROUPS;
    mask.requireSet();
    const int part = layout == RegLayout::UNKNOWN ? 0 : static_cast<int>(layout);
    fill(dst, [&](int lane) -> Lane<R> {
        const int from = lane / OUT * IN + part % IN;
        if (lane % OUT == part % OUT && mask.has(from, Source::LANES)) {
            return value(from);
        }
        return mode == MaskMergeMode::MERGING ? dst.lanes[lane] : Lane<R>(0);
    });
}

inline bool saturatesIntegers(const CastTrait& trait) { return trait.satMode != SatMode::NO_SAT && !conversionsWrap(); }

// Converts to or from a 4-bit type. In each four bytes of a register, two 16-bit lanes match the one byte that the
// layout names.
template <typename R, typename Source>
void convertNibbles(R& dst, const Source& src, const MaskReg& mask, const CastTrait& trait)
{
    using To = Lane<R>;
    const int part = trait.layoutMode == RegLayout::UNKNOWN ? 0 : static_cast<int>(trait.layoutMode);
    fill(dst, [&](int lane) -> To {
        if constexpr (IS_NIBBLES<To> && sizeof(Lane<Source>) == 2) {
            if (const int from = lane / 4 * 2; lane % 4 == part && mask.has(from, Source::LANES)) {
                return convertPair<To>(src.lanes[from], src.lanes[from + 1], trait.roundMode, saturatesIntegers(trait));
            }
        } else if constexpr (sizeof(To) == 2) {
            if (const int from = lane / 2 * 4 + part; mask.has(from, Source::LANES)) {
                return static_cast<To>(src.lanes[from][lane % 2]);
            }
        }
        return To(0);
    });
}

template <typename To, typename From>
To convertLane(From value, const CastTrait& trait)
{
    if constexpr (IS_FLOAT8<To> && !IS_COMPLEX<From>) {
        return bitCast<To>(encode<typename To::Format>(value, trait.roundMode, trait.satMode == SatMode::SAT));
    }
    const To result = convert<To>(value, trait.roundMode, saturatesIntegers(trait));
    if constexpr (IS_SHORT_FLOAT<To>) {
        if (trait.satMode == SatMode::SAT && !std::isfinite(widen(result))) {
            using Limits = AscendC::NumericLimits<To>;
            return std::isnan(widen(result)) ? To(0) : widen(result) > 0 ? Limits::Max() : Limits::Lowest();
        }
    }
    return result;
}

} // namespace npuemu::reg

namespace AscendC::Reg {

template <typename = DefaultType, typename = DefaultType, const CastTrait& trait = npuemu::reg::DEFAULT_CAST,
          typename R, typename Source>
void Cast(R& dst, const Source& src, const MaskReg& mask, npuemu::Site site = {})
{
    using To = npuemu::reg::Lane<R>;
    npuemu::enter("Reg::Cast", site);
    using From = npuemu::reg::Lane<Source>;
    npuemu::requireConversion<To, From>();
    if constexpr (npuemu::IS_NIBBLES<To> || npuemu::IS_NIBBLES<From>) {
        npuemu::reg::convertNibbles(dst, src, mask, trait);
    } else {
        const auto converted = [&](int lane) { return npuemu::reg::convertLane<To>(src.lanes[lane], trait); };
        npuemu::reg::convertLanes<Source>(dst, mask, trait.layoutMode, trait.mrgMode, converted);
    }
}

template <typename = DefaultType, RoundMode rounding = RoundMode::CAST_NONE,
          MaskMergeMode mode = MaskMergeMode::ZEROING, typename R>
void Truncate(R& dst, const R& src, const MaskReg& mask, npuemu::Site site = {})
{
    npuemu::reg::enterLanes<R>("Reg::Truncate", site, typeset::FLOATS | typeset::BF16);
    npuemu::reg::map<mode>([](auto value) { return npuemu::roundToWhole(value, rounding); }, mask, dst, src);
}

template <typename = DefaultType, typename = DefaultType, RegLayout layout = RegLayout::ZERO,
          MaskMergeMode mode = MaskMergeMode::ZEROING, typename R, typename Source>
void ExpSub(R& dst, const Source& src0, const Source& src1, const MaskReg& mask, npuemu::Site site = {})
{
    npuemu::reg::enterLanes<R>("Reg::ExpSub", site, typeset::F32);
    npuemu::reg::convertLanes<Source>(dst, mask, layout, mode, [&](int lane) {
        return npuemu::element::apply<float>(npuemu::element::ExpSub, src0.lanes[lane], src1.lanes[lane]);
    });
}

template <typename = DefaultType, typename = DefaultType, typename Scalar, RegLayout layout = RegLayout::ZERO,
          typename R, typename Source>
void MulsCast(R& dst, const Source& src, Scalar scalar, const MaskReg& mask, npuemu::Site site = {})
{
    npuemu::reg::enterLanes<R>("Reg::MulsCast", site, typeset::F16);
    npuemu::reg::convertLanes<Source>(dst, mask, layout, MaskMergeMode::ZEROING, [&](int lane) {
        return npuemu::convert<half>(src.lanes[lane] * static_cast<float>(scalar), RoundMode::CAST_ROUND);
    });
}

} // namespace AscendC::Reg
