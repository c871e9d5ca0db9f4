// Compare, which writes one bit for each element (lowest bit first), and Select, which reads such bits.
#pragma once

#include "ascendc/arithmetic.h"

namespace AscendC {

enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };

} // namespace AscendC

namespace npuemu {

using AscendC::CMPMODE;
using AscendC::SELMODE;

template <typename T>
bool compare(T left, T right, CMPMODE mode)
{
    const auto a = widen(left), b = widen(right);
    switch (mode) {
        case CMPMODE::LT: return a < b;
        case CMPMODE::GT: return a > b;
        case CMPMODE::EQ: return a == b;
        case CMPMODE::LE: return a <= b;
        case CMPMODE::GE: return a >= b;
        default: return a != b;
    }
}

template <typename Bytes>
bool getBit(const Bytes& bytes, int64_t index)
{
    return (bytes[index / 8] >> index % 8 & 1) != 0;
}

template <typename Bytes>
void setBit(Bytes& bytes, int64_t index, bool value)
{
    bytes[index / 8] = (bytes[index / 8] & ~(1 << index % 8)) | value << index % 8;
}

template <typename U>
Operand<uint8_t> bitOperand(const LocalTensor<U>& tensor, const char* name)
{
    return {tensor.template ReinterpretCast<uint8_t>(), name};
}

// Either side of a comparison or a selection, as a function of repeat and lane.
template <typename T, bool isScalar, typename Value>
auto side(const Value& value, const char* name, int64_t blockStride = 1, int64_t repeatStride = 8)
{
    if constexpr (isScalar) {
        return [scalar = scalarOf<T>(value)](int64_t, int) { return scalar; };
    } else {
        return [operand = Operand<T>(value, name, blockStride, repeatStride)](int64_t repeat, int lane) {
            return operand.at(repeat, lane);
        };
    }
}

template <typename T>
void enterCompare(const char* api, CMPMODE mode, Site site)
{
    using namespace typeset;
    enterTyped<T>(api, site, FLOATS | (mode == CMPMODE::EQ ? I32 : NONE), NUMBERS | F64);
}

template <typename T, typename Bits, typename Left, typename Right>
void compareElements(Bits&& bits, Left left, Right right, CMPMODE mode, int64_t count)
{
    constexpr int LANES = lanesOf<T>();
    if (IS_ARCH22 && count % LANES != 0) {
        suspect("dropped-tail", "leaves out the last %ld of %ld elements: %s compares whole repeats of 256 bytes",
                count % LANES, count, ARCH_NAME);
    }
    for (int64_t at = 0; at < count; ++at) {
        const bool result = compare<T>(left(at / LANES, at % LANES), right(at / LANES, at % LANES), mode);
        if (at % 8 == 0) {
            bits[at / 8] = 0;
        }
        setBit(bits, at, result);
    }
}

// The repeat forms of Compare ignore their mask, apart from its count in counter mode.
template <typename T>
int64_t comparedLanes(Mask mask, bool setsMask, uint8_t repeatTime)
{
    return Repeats(mask, setsMask, repeatTime, lanesOf<T>()).times * lanesOf<T>();
}

template <typename A, typename B>
using ElementOf = typename std::conditional_t<IS_TENSOR<A>, A, B>::PrimType;

template <typename T, typename Bits, typename Left, typename Right>
T select(const Bits& bits, Left left, Right right, SELMODE mode, int64_t repeat, int lane)
{
    const int64_t index = (mode == SELMODE::VSEL_CMPMASK_SPR ? 0 : repeat * lanesOf<T>()) + lane;
    return getBit(bits, index) ? left(repeat, lane) : right(repeat, lane);
}

} // namespace npuemu

namespace AscendC {

template <typename T, typename U>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE mode,
             uint32_t count, npuemu::Site site = {})
{
    npuemu::enterCompare<T>("Compare", mode, site);
    npuemu::compareElements<T>(npuemu::bitOperand(dst, "dst"), npuemu::side<T, false>(src0, "src0"),
                               npuemu::side<T, false>(src1, "src1"), mode, count);
}

template <typename T, typename U, bool isSetMask = true>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE mode,
             npuemu::Mask mask, uint8_t repeatTime, const BinaryRepeatParams& strides, npuemu::Site site = {})
{
    npuemu::enterCompare<T>("Compare", mode, site);
    npuemu::compareElements<T>(npuemu::bitOperand(dst, "dst"),
                               npuemu::side<T, false>(src0, "src0", strides.src0BlkStride, strides.src0RepStride),
                               npuemu::side<T, false>(src1, "src1", strides.src1BlkStride, strides.src1RepStride),
                               mode, npuemu::comparedLanes<T>(mask, isSetMask, repeatTime));
}

// Compares one repeat into the core's compare register.
template <typename T, bool isSetMask = true>
void Compare(const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE mode, npuemu::Mask mask,
             const BinaryRepeatParams& strides, npuemu::Site site = {})
{
    auto& bits = npuemu::enterTyped<T>("Compare", site, typeset::FLOATS, typeset::FLOATS).compareMask;
    const auto left = npuemu::src0Operand(src0, strides), right = npuemu::src1Operand(src1, strides);
    memset(bits, 0, sizeof bits);
    npuemu::Repeats(mask, isSetMask, 1, npuemu::lanesOf<T>()).forEach([&](int64_t, int lane) {
        npuemu::setBit(bits, lane, npuemu::compare(left.at(0, lane), right.at(0, lane), mode));
    });
}

template <typename T>
void GetCmpMask(const LocalTensor<T>& dst, npuemu::Site site = {})
{
    auto& bits = npuemu::enter("GetCmpMask", site).compareMask;
    memcpy(dst.access(sizeof bits / sizeof(T), "dst", sizeof bits), bits, sizeof bits);
}

template <typename T>
void SetCmpMask(const LocalTensor<T>& src, npuemu::Site site = {})
{
    auto& bits = npuemu::enter("SetCmpMask", site).compareMask;
    memcpy(bits, src.access(sizeof bits / sizeof(T), "src", sizeof bits), sizeof bits);
}

#define NPUEMU_COMPARE_WITH_SCALAR(Name)                                                                               \
    template <typename = BinaryDefaultType, typename = BinaryDefaultType, bool isSetMask = true,                       \
              const BinaryConfig& config = DEFAULT_BINARY_CONFIG, typename U, typename A, typename B>                  \
    void Name(const LocalTensor<U>& dst, const A& src0, const B& src1, CMPMODE mode, uint32_t count,                   \
              const UnaryRepeatParams& strides = {}, npuemu::Site site = {})                                           \
    {                                                                                                                  \
        using T = npuemu::ElementOf<A, B>;                                                                             \
        constexpr bool second = npuemu::IS_TENSOR<A> && (!npuemu::IS_TENSOR<B> || config.scalarTensorIndex == 1);      \
        npuemu::enterCompare<T>(#Name, mode, site);                                                                    \
        npuemu::compareElements<T>(                                                                                    \
            npuemu::bitOperand(dst, "dst"),                                                                            \
            npuemu::side<T, !second>(src0, "src0", strides.srcBlkStride, strides.srcRepStride),                        \
            npuemu::side<T, second>(src1, "src1", strides.srcBlkStride, strides.srcRepStride), mode, count);           \
    }                                                                                                                  \
    template <typename T0 = BinaryDefaultType, typename T1 = BinaryDefaultType, bool isSetMask = true,                 \
              const BinaryConfig& config = DEFAULT_BINARY_CONFIG, typename U, typename A, typename B>                  \
    void Name(const LocalTensor<U>& dst, const A& src0, const B& src1, CMPMODE mode, npuemu::Mask mask,                \
              uint8_t repeatTime, const UnaryRepeatParams& strides, npuemu::Site site = {})                            \
    {                                                                                                                  \
        npuemu::enter(#Name, site);                                                                                    \
        const int64_t count = npuemu::comparedLanes<npuemu::ElementOf<A, B>>(mask, isSetMask, repeatTime);             \
        Name<T0, T1, isSetMask, config>(dst, src0, src1, mode, count, strides, site);                                  \
    }

NPUEMU_COMPARE_WITH_SCALAR(Compares)
NPUEMU_COMPARE_WITH_SCALAR(CompareScalar)

#undef NPUEMU_COMPARE_WITH_SCALAR

} // namespace AscendC

namespace npuemu {

// Calls `use` with both sides of a Select. In the scalar mode, one of two tensors stands for the scalar.
template <typename T, int scalarTensorIndex, typename A, typename B, typename Use>
void withSides(const A& src0, const B& src1, SELMODE mode, AscendC::BinaryRepeatParams strides, Use use)
{
    const auto left = side<T, !IS_TENSOR<A>>(src0, "src0", strides.src0BlkStride, strides.src0RepStride);
    const auto right = side<T, !IS_TENSOR<B>>(src1, "src1", strides.src1BlkStride, strides.src1RepStride);
    if (IS_TENSOR<A> && IS_TENSOR<B> && mode == SELMODE::VSEL_TENSOR_SCALAR_MODE) {
        return scalarTensorIndex == 0 ? use(side<T, true>(src0, "src0"), right)
                                      : use(left, side<T, true>(src1, "src1"));
    }
    use(left, right);
}

} // namespace npuemu

namespace AscendC {

template <typename = BinaryDefaultType, typename = BinaryDefaultType,
          const BinaryConfig& config = DEFAULT_BINARY_CONFIG, typename T, typename U, typename A, typename B>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& selMask, const A& src0, const B& src1, SELMODE mode,
            int32_t count, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("Select", site, typeset::FLOATS, typeset::NUMBERS | typeset::COMPLEX);
    constexpr int LANES = npuemu::lanesOf<T>();
    T* out = dst.access(count, "dst");
    const auto bits = npuemu::bitOperand(selMask, "selMask");
    npuemu::withSides<T, config.scalarTensorIndex>(src0, src1, mode, {}, [&](auto left, auto right) {
        for (int32_t index = 0; index < count; ++index) {
            out[index] = npuemu::select<T>(bits, left, right, mode, index / LANES, index % LANES);
        }
    });
}

template <typename = BinaryDefaultType, typename = BinaryDefaultType, bool isSetMask = true,
          const BinaryConfig& config = DEFAULT_BINARY_CONFIG, typename T, typename U, typename A, typename B>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& selMask, const A& src0, const B& src1, SELMODE mode,
            npuemu::Mask mask, uint8_t repeatTime, const BinaryRepeatParams& strides, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("Select", site, typeset::FLOATS, typeset::NUMBERS | typeset::COMPLEX);
    const auto out = npuemu::dstOperand(dst, strides);
    const auto bits = npuemu::bitOperand(selMask, "selMask");
    npuemu::withSides<T, config.scalarTensorIndex>(src0, src1, mode, strides, [&](auto left, auto right) {
        npuemu::Repeats(mask, isSetMask, repeatTime, npuemu::lanesOf<T>()).forEach([&](int64_t repeat, int lane) {
            out.at(repeat, lane) = npuemu::select<T>(bits, left, right, mode, repeat, lane);
        });
    });
}

// The scalar comes from the compare register.
template <typename T, typename U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& selMask, const LocalTensor<T>& src0, uint8_t repeatTime,
            const BinaryRepeatParams& strides, npuemu::Site site = {})
{
    const T scalar = *reinterpret_cast<const T*>(npuemu::core().compareMask);
    Select<T, U, false>(dst, selMask, src0, scalar, SELMODE::VSEL_TENSOR_SCALAR_MODE, MASK_PLACEHOLDER, repeatTime,
                        strides, site);
}

// The bits come from the compare register.
template <typename T, SELMODE mode>
void Select(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, uint8_t repeatTime,
            const BinaryRepeatParams& strides, npuemu::Site site = {})
{
    const auto& bits = npuemu::enterTyped<T>("Select", site, typeset::FLOATS, typeset::WORDS).compareMask;
    if (mode != SELMODE::VSEL_CMPMASK_SPR) {
        npuemu::unsupported("with the address of its mask in the compare register");
    }
    const auto out = npuemu::dstOperand(dst, strides);
    const auto left = npuemu::src0Operand(src0, strides), right = npuemu::src1Operand(src1, strides);
    npuemu::Repeats(MASK_PLACEHOLDER, false, repeatTime, npuemu::lanesOf<T>()).forEach([&](int64_t repeat, int lane) {
        out.at(repeat, lane) = (npuemu::getBit(bits, lane) ? left : right).at(repeat, lane);
    });
}

} // namespace AscendC
