// Calls that fill a tensor or move its elements about: Duplicate, Brcb, Gather, Scatter, Interleave and their kin.
#pragma once

#include "ascendc/compare.h"

namespace AscendC {

struct BrcbRepeatParams {
    BrcbRepeatParams() = default;
    BrcbRepeatParams(uint16_t dstBlk, uint16_t dstRep) : dstBlkStride(dstBlk), dstRepStride(dstRep) {}

    uint16_t dstBlkStride = 1, dstRepStride = 8;
};

struct GatherRepeatParams : BrcbRepeatParams {
    using BrcbRepeatParams::BrcbRepeatParams;
};

struct GatherMaskParams {
    GatherMaskParams() = default;

    GatherMaskParams(uint8_t src0Blk, uint16_t repeats, uint16_t src0Rep, uint8_t src1Rep)
        : src0BlockStride(src0Blk), repeatTimes(repeats), src0RepeatStride(src0Rep), src1RepeatStride(src1Rep)
    {
    }

    uint8_t src0BlockStride = 1;
    uint16_t repeatTimes = 0;
    uint16_t src0RepeatStride = 8;
    uint8_t src1RepeatStride = 8;
};

} // namespace AscendC

namespace npuemu {

// Gather and Scatter address UB in bytes from a tensor's start, and may reach beyond that tensor.
template <typename T>
T& atByte(const LocalTensor<T>& base, uint64_t offset, bool writes)
{
    T* address = reinterpret_cast<T*>(reinterpret_cast<uint8_t*>(base.access(1, "the base")) + offset);
    checkLocalPointer(address, sizeof(T), sizeof(T), writes);
    return *address;
}

template <typename T, typename Chosen>
uint64_t gatherMasked(const LocalTensor<T>& dst, const LocalTensor<T>& src, bool counts, uint32_t mask,
                      const AscendC::GatherMaskParams& params, Chosen chosen)
{
    const Operand out(dst, "dst"), in(src, "src0", params.src0BlockStride, params.src0RepeatStride);
    const int lanes = counts ? mask : lanesOf<T>();
    uint64_t kept = 0;
    for (int64_t repeat = 0; repeat < params.repeatTimes; ++repeat) {
        for (int lane = 0; lane < lanes; ++lane) {
            if (chosen(repeat, lane)) {
                out[kept++] = in.at(repeat, lane);
            }
        }
    }
    return kept;
}

template <typename T>
Operand<T> blockOperand(const LocalTensor<T>& dst, const AscendC::BrcbRepeatParams& strides)
{
    return {dst, "dst", strides.dstBlkStride == 0 ? 1 : strides.dstBlkStride, strides.dstRepStride};
}

} // namespace npuemu

namespace AscendC {

template <typename T, bool isSetMask = true, typename Value>
void Duplicate(const LocalTensor<T>& dst, const Value& value, int32_t count, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("Duplicate", site, npuemu::IS_TENSOR<Value> ? typeset::NONE : typeset::WORDS,
                          typeset::ANY & ~typeset::F64);
    npuemu::mapElements([scalar = npuemu::scalarOf<T>(value)] { return scalar; }, count, dst);
}

template <typename T, bool isSetMask = true>
void Duplicate(const LocalTensor<T>& dst, npuemu::Same<T> value, npuemu::Mask mask, uint8_t repeatTime,
               uint16_t blockStride, uint8_t repeatStride, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("Duplicate", site, typeset::WORDS, typeset::WORDS);
    npuemu::mapLanes([=] { return value; }, {mask, isSetMask, repeatTime, npuemu::lanesOf<T>()},
                     npuemu::Operand(dst, "dst", blockStride, repeatStride));
}

template <typename T>
void CreateVecIndex(const LocalTensor<T>& dst, npuemu::Same<T> first, int32_t count, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("CreateVecIndex", site, typeset::BASIC, typeset::FLOATS | typeset::SIGNED);
    T* out = dst.access(count, "dst");
    for (int32_t index = 0; index < count; ++index) {
        out[index] = npuemu::widen(first) + index;
    }
}

template <typename T>
void CreateVecIndex(const LocalTensor<T>& dst, npuemu::Same<T> first, npuemu::Mask mask, uint8_t repeatTime,
                    uint16_t blockStride, uint8_t repeatStride, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("CreateVecIndex", site, typeset::BASIC, typeset::BASIC);
    const npuemu::Operand out(dst, "dst", blockStride, repeatStride);
    const npuemu::Repeats repeats(mask, true, repeatTime, npuemu::lanesOf<T>());
    repeats.forEach([&](int64_t repeat, int lane) {
        out.at(repeat, lane) = npuemu::widen(first) + repeat * repeats.lanes + lane;
    });
}

// Fills a block with each element of src.
template <typename T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint8_t repeatTime, const BrcbRepeatParams& strides,
          npuemu::Site site = {})
{
    npuemu::enterTyped<T>("Brcb", site, typeset::WORDS, typeset::NUMBERS);
    constexpr int PER_BLOCK = npuemu::BLOCK_BYTES / sizeof(T);
    const T* in = src.access(repeatTime * 8, "src");
    const auto out = npuemu::blockOperand(dst, strides);
    for (int repeat = 0; repeat < repeatTime; ++repeat) {
        for (int lane = 0; lane < npuemu::lanesOf<T>(); ++lane) {
            out.at(repeat, lane) = in[repeat * 8 + lane / PER_BLOCK];
        }
    }
}

template <typename T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offsets, uint32_t base,
            int32_t count, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("Gather", site, typeset::WORDS, typeset::NUMBERS);
    const auto fetch = [&](uint32_t offset) { return npuemu::atByte(src, base + offset, false); };
    npuemu::mapElements(fetch, count, dst, offsets);
}

template <typename T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offsets, uint32_t base,
            npuemu::Mask mask, uint8_t repeatTime, uint16_t dstRepStride, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("Gather", site, typeset::WORDS, typeset::NUMBERS);
    const npuemu::Operand out(dst, "dst", 1, dstRepStride);
    const npuemu::Operand at(offsets, "srcOffset");
    const npuemu::Repeats repeats(mask, true, repeatTime, npuemu::lanesOf<T, half>());
    repeats.forEach([&](int64_t repeat, int lane) {
        out.at(repeat, lane) = npuemu::atByte(src, base + at[repeat * repeats.lanes + lane], false);
    });
}

// Gathers whole blocks.
template <typename T>
void Gatherb(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offsets,
             uint8_t repeatTime, const GatherRepeatParams& strides, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("Gatherb", site, typeset::WORDS, typeset::NUMBERS);
    constexpr int PER_BLOCK = npuemu::BLOCK_BYTES / sizeof(T);
    const uint32_t* at = offsets.access(repeatTime * 8, "offset");
    const auto out = npuemu::blockOperand(dst, strides);
    for (int repeat = 0; repeat < repeatTime; ++repeat) {
        for (int lane = 0; lane < npuemu::lanesOf<T>(); ++lane) {
            const uint64_t offset = at[repeat * 8 + lane / PER_BLOCK] + lane % PER_BLOCK * sizeof(T);
            out.at(repeat, lane) = npuemu::atByte(src, offset, false);
        }
    }
}

template <typename T>
void Scatter(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offsets, uint32_t base,
             int32_t count, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("Scatter", site, typeset::NONE, typeset::NUMBERS);
    const T* in = src.access(count, "src");
    const uint32_t* at = offsets.access(count, "dstOffset");
    for (int32_t index = 0; index < count; ++index) {
        npuemu::atByte(dst, base + at[index], true) = in[index];
    }
}

template <typename T>
void Scatter(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offsets, uint32_t base,
             npuemu::Mask mask, uint8_t repeatTime, uint8_t srcRepStride, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("Scatter", site, typeset::NONE, typeset::NUMBERS);
    const npuemu::Operand in(src, "src", 1, srcRepStride);
    const npuemu::Operand at(offsets, "dstOffset");
    const npuemu::Repeats repeats(mask, true, repeatTime, npuemu::lanesOf<T, half>());
    repeats.forEach([&](int64_t repeat, int lane) {
        npuemu::atByte(dst, base + at[repeat * repeats.lanes + lane], true) = in.at(repeat, lane);
    });
}

// Patterns 1 and 2 keep one lane of every two, 3 to 6 one of every four, and 7 all.
template <typename T>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint8_t pattern, bool counts, uint32_t mask,
                const GatherMaskParams& params, uint64_t& kept, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("GatherMask", site, typeset::WORDS, typeset::WORDS | typeset::INT8S);
    npuemu::requireRange("src1Pattern", pattern, 1, 7);
    kept = npuemu::gatherMasked(dst, src, counts, mask, params, [=](int64_t, int lane) {
        return pattern == 7 || (pattern <= 2 ? lane % 2 == pattern - 1 : lane % 4 == pattern - 3);
    });
}

template <typename T, typename U>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<U>& pattern, bool counts,
                uint32_t mask, const GatherMaskParams& params, uint64_t& kept, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("GatherMask", site, typeset::WORDS, typeset::WORDS | typeset::INT8S);
    const auto bits = npuemu::bitOperand(pattern, "src1Pattern");
    kept = npuemu::gatherMasked(dst, src, counts, mask, params, [&](int64_t repeat, int lane) {
        return npuemu::getBit(bits, repeat * params.src1RepeatStride * npuemu::BLOCK_BYTES * 8 + lane);
    });
}

template <typename T>
void Interleave(const LocalTensor<T>& dst0, const LocalTensor<T>& dst1, const LocalTensor<T>& src0,
                const LocalTensor<T>& src1, int32_t count, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("Interleave", site, typeset::NONE, typeset::NUMBERS);
    T* out[] = {dst0.access(count, "dst0"), dst1.access(count, "dst1")};
    const T* in[] = {src0.access(count, "src0"), src1.access(count, "src1")};
    for (int32_t index = 0; index < 2 * count; ++index) {
        out[index / count][index % count] = in[index % 2][index / 2];
    }
}

template <typename T>
void DeInterleave(const LocalTensor<T>& dst0, const LocalTensor<T>& dst1, const LocalTensor<T>& src0,
                  const LocalTensor<T>& src1, int32_t count, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("DeInterleave", site, typeset::NONE, typeset::NUMBERS);
    T* out[] = {dst0.access(count, "dst0"), dst1.access(count, "dst1")};
    const T* in[] = {src0.access(count, "src0"), src1.access(count, "src1")};
    for (int32_t index = 0; index < 2 * count; ++index) {
        out[index % 2][index / 2] = in[index / count][index % count];
    }
}

template <typename T>
void DeInterleave(const LocalTensor<T>& dst0, const LocalTensor<T>& dst1, const LocalTensor<T>& src, int32_t count,
                  npuemu::Site site = {})
{
    npuemu::enterTyped<T>("DeInterleave", site, typeset::NONE, typeset::NUMBERS);
    T* out[] = {dst0.access(count / 2, "dst0"), dst1.access(count / 2, "dst1")};
    const T* in = src.access(count, "src");
    for (int32_t index = 0; index < count; ++index) {
        out[index % 2][index / 2] = in[index];
    }
}

// A matrix of 16 by 16 two-byte elements.
template <typename T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("Transpose", site, typeset::INT16S | typeset::F16, typeset::INT16S | typeset::F16);
    constexpr int SIDE = 16;
    T in[SIDE * SIDE];
    memcpy(in, src.access(SIDE * SIDE, "src"), sizeof in);
    T* out = dst.access(SIDE * SIDE, "dst");
    for (int index = 0; index < SIDE * SIDE; ++index) {
        out[index] = in[index % SIDE * SIDE + index / SIDE];
    }
}

} // namespace AscendC
