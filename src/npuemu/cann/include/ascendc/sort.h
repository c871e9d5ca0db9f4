// Sorting. Every form is stable. Those without a SortConfig work on records, and put the highest score first.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "ascendc/repeats.h"
#include "kernel_tiling/kernel_tiling.h"

namespace AscendC {

inline constexpr SortConfig DEFAULT_SORT_CONFIG;
constexpr int32_t MRG_SORT_ELEMENT_LEN = 4;

struct MrgSort4Info {
    MrgSort4Info() = default;

    MrgSort4Info(const uint16_t lengths[MRG_SORT_ELEMENT_LEN], bool suspends, uint16_t valid, uint16_t repeats)
        : ifExhaustedSuspension(suspends), validBit(valid), repeatTimes(repeats)
    {
        std::copy_n(lengths, MRG_SORT_ELEMENT_LEN, elementLengths);
    }

    uint16_t elementLengths[MRG_SORT_ELEMENT_LEN] = {};
    bool ifExhaustedSuspension = false;
    uint16_t validBit = 0;
    uint8_t repeatTimes = 1;
};

template <typename T>
struct MrgSortSrcList {
    MrgSortSrcList() = default;

    MrgSortSrcList(const LocalTensor<T>& a, const LocalTensor<T>& b, const LocalTensor<T>& c, const LocalTensor<T>& d)
        : src1(a), src2(b), src3(c), src4(d)
    {
    }

    LocalTensor<T> src1, src2, src3, src4;
};

} // namespace AscendC

namespace npuemu {

constexpr int32_t RECORDS_PER_REPEAT = 32;

template <typename T>
struct SortRecord {
    T score;
    alignas(4) uint32_t index;
};

template <typename T>
SortRecord<T>* recordsOf(const LocalTensor<T>& tensor, int64_t count, const char* operand,
                         uint32_t alignment = BLOCK_BYTES)
{
    return tensor.template ReinterpretCast<SortRecord<T>>().access(count, operand, alignment);
}

// NaN is above every number.
template <typename T>
bool sortsBelow(T a, T b)
{
    return widen(a) == widen(a) && !(widen(b) <= widen(a));
}

// Sorts all the records together if `whole`, and otherwise those of each repeat by themselves.
template <typename T>
void sortRecords(const LocalTensor<T>& dst, const LocalTensor<T>& scores, const LocalTensor<uint32_t>& indices,
                 int32_t repeatTime, bool whole)
{
    requireRange("repeatTime", repeatTime, 0, 255);
    const int32_t count = repeatTime * RECORDS_PER_REPEAT, run = whole ? count : RECORDS_PER_REPEAT;
    const T* score = scores.access(count, "a source");
    const uint32_t* index = indices.access(count, "the indices");
    std::vector<SortRecord<T>> records(count);
    for (int32_t at = 0; at < count; ++at) {
        records[at].score = score[at];
        records[at].index = index[at];
    }
    for (auto first = records.begin(); first != records.end(); first += run) {
        std::stable_sort(first, first + run, [](auto a, auto b) { return sortsBelow(b.score, a.score); });
    }
    std::copy(records.begin(), records.end(), recordsOf(dst, count, "dst"));
}

// Sorts the values, and returns the place that each had.
template <const AscendC::SortConfig& config, typename T>
std::vector<uint32_t> sortValues(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count, Site site)
{
    constexpr bool MERGES = config.type == AscendC::SortType::MERGE_SORT;
    enterTyped<T>("Sort", site, typeset::NONE, MERGES ? typeset::FLOATS : typeset::NUMBERS);
    if (MERGES && count % RECORDS_PER_REPEAT != 0) {
        fail("argument", "has the count %u, but MERGE_SORT takes a multiple of %d", count, RECORDS_PER_REPEAT);
    }
    const T* in = src.access(count, "a source");
    const std::vector<T> values(in, in + count);
    std::vector<uint32_t> places(count);
    std::iota(places.begin(), places.end(), 0);
    std::stable_sort(places.begin(), places.end(), [&](uint32_t a, uint32_t b) {
        return config.isDescend ? sortsBelow<T>(values[b], values[a]) : sortsBelow<T>(values[a], values[b]);
    });
    std::transform(places.begin(), places.end(), dst.access(count, "dst"), [&](uint32_t from) { return values[from]; });
    return places;
}

} // namespace npuemu

namespace AscendC {

template <typename T, bool isReuseSource = false, const SortConfig& config = DEFAULT_SORT_CONFIG>
void Sort(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count, npuemu::Site site = {})
{
    npuemu::sortValues<config>(dst, src, count, site);
}

template <typename T, bool isReuseSource = false, const SortConfig& config = DEFAULT_SORT_CONFIG>
void Sort(const LocalTensor<T>& dst, const LocalTensor<uint32_t>& dstIndices, const LocalTensor<T>& src, uint32_t count,
          npuemu::Site site = {})
{
    const std::vector<uint32_t> places = npuemu::sortValues<config>(dst, src, count, site);
    std::copy(places.begin(), places.end(), dstIndices.access(count, "dst1"));
}

template <typename T, typename U, bool isReuseSource = false, const SortConfig& config = DEFAULT_SORT_CONFIG>
void Sort(const LocalTensor<T>& dst, const LocalTensor<U>& dstIndices, const LocalTensor<T>& src,
          const LocalTensor<U>& srcIndices, uint32_t count, npuemu::Site site = {})
{
    const std::vector<uint32_t> places = npuemu::sortValues<config>(dst, src, count, site);
    const U* in = srcIndices.access(count, "the indices");
    const std::vector<U> indices(in, in + count);
    std::transform(places.begin(), places.end(), dstIndices.access(count, "dst1"),
                   [&](uint32_t from) { return indices[from]; });
}

// The same three, with scratch memory.
template <typename T, bool isReuseSource = false, const SortConfig& config = DEFAULT_SORT_CONFIG>
void Sort(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint8_t>&, uint32_t count,
          npuemu::Site site = {})
{
    Sort<T, isReuseSource, config>(dst, src, count, site);
}

template <typename T, bool isReuseSource = false, const SortConfig& config = DEFAULT_SORT_CONFIG>
void Sort(const LocalTensor<T>& dst, const LocalTensor<uint32_t>& dstIndices, const LocalTensor<T>& src,
          const LocalTensor<uint8_t>&, uint32_t count, npuemu::Site site = {})
{
    Sort<T, isReuseSource, config>(dst, dstIndices, src, count, site);
}

template <typename T, typename U, bool isReuseSource = false, const SortConfig& config = DEFAULT_SORT_CONFIG>
void Sort(const LocalTensor<T>& dst, const LocalTensor<U>& dstIndices, const LocalTensor<T>& src,
          const LocalTensor<U>& srcIndices, const LocalTensor<uint8_t>&, uint32_t count, npuemu::Site site = {})
{
    Sort<T, U, isReuseSource, config>(dst, dstIndices, src, srcIndices, count, site);
}

template <typename T>
void Sort32(const LocalTensor<T>& dst, const LocalTensor<T>& scores, const LocalTensor<uint32_t>& indices,
            int32_t repeatTime, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("Sort32", site, typeset::FLOATS, typeset::FLOATS);
    npuemu::sortRecords(dst, scores, indices, repeatTime, false);
}

template <typename T, bool isFullSort>
void Sort(const LocalTensor<T>& dst, const LocalTensor<T>& scores, const LocalTensor<uint32_t>& indices,
          const LocalTensor<T>&, int32_t repeatTime, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("Sort", site, typeset::FLOATS, typeset::FLOATS);
    npuemu::sortRecords(dst, scores, indices, repeatTime, isFullSort);
}

// Only older chips need their scores laid out anew.
template <typename T>
void Concat(LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>&, int32_t)
{
    dst = src;
}

template <typename T>
void Extract(const LocalTensor<T>& scores, const LocalTensor<uint32_t>& indices, const LocalTensor<T>& sorted,
             int32_t repeatTime, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("Extract", site, typeset::FLOATS, typeset::FLOATS);
    npuemu::requireRange("repeatTime", repeatTime, 0, 255);
    const int32_t count = repeatTime * npuemu::RECORDS_PER_REPEAT;
    const auto* in = npuemu::recordsOf(sorted, count, "a source");
    const std::vector records(in, in + count);
    std::transform(records.begin(), records.end(), scores.access(count, "dst"), [](auto one) { return one.score; });
    std::transform(records.begin(), records.end(), indices.access(count, "dst1"), [](auto one) { return one.index; });
}

// Merges up to four sorted lists. Each further repeat takes the four that follow them.
template <typename T>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& lists, const MrgSort4Info& info,
             npuemu::Site site = {})
{
    uint16_t* taken = npuemu::enterTyped<T>("MrgSort", site, typeset::FLOATS, typeset::FLOATS).recordsMerged;
    if (info.validBit != 3 && info.validBit != 7 && info.validBit != 15) {
        npuemu::fail("argument", "has validBit = %d, which is not 3, 7 or 15", info.validBit);
    }
    const int used = __builtin_popcount(info.validBit);
    const uint16_t* lengths = info.elementLengths;
    const int64_t total = std::accumulate(lengths, lengths + used, 0);
    const LocalTensor<T>* sources[] = {&lists.src1, &lists.src2, &lists.src3, &lists.src4};
    std::vector<npuemu::SortRecord<T>> merged;
    for (int64_t repeat = 0; repeat < info.repeatTimes; ++repeat) {
        const npuemu::SortRecord<T>* starts[MRG_SORT_ELEMENT_LEN];
        for (int list = 0; list < used; ++list) {
            npuemu::requireRange("a list's length", lengths[list], 0, 4095);
            const LocalTensor<T> source = (*sources[list])[repeat * total * 8 / sizeof(T)];
            starts[list] = npuemu::recordsOf(source, lengths[list], "a source", 8);
        }
        std::fill_n(taken, MRG_SORT_ELEMENT_LEN, 0);
        for (int64_t left = total; left > 0; --left) {
            int best = -1;
            const auto next = [&](int list) { return starts[list][taken[list]].score; };
            for (int list = 0; list < used; ++list) {
                if (taken[list] < lengths[list] && (best < 0 || npuemu::sortsBelow(next(best), next(list)))) {
                    best = list;
                }
            }
            merged.push_back(starts[best][taken[best]++]);
            if (info.ifExhaustedSuspension && taken[best] == lengths[best]) {
                break;
            }
        }
    }
    std::copy(merged.begin(), merged.end(), npuemu::recordsOf(dst, merged.size(), "dst"));
}

// How many records the last MrgSort took from each list.
inline void GetMrgSortResult(uint16_t& first, uint16_t& second, uint16_t& third, uint16_t& fourth)
{
    const uint16_t* taken = npuemu::core().recordsMerged;
    first = taken[0], second = taken[1], third = taken[2], fourth = taken[3];
}

template <typename T, bool isExhaustedSuspension = false>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& lists, const uint16_t lengths[4], uint32_t taken[4],
             uint16_t validBit, int32_t repeatTime, npuemu::Site site = {})
{
    MrgSort(dst, lists, MrgSort4Info(lengths, isExhaustedSuspension, validBit, repeatTime), site);
    if (isExhaustedSuspension) {
        std::copy_n(npuemu::core().recordsMerged, MRG_SORT_ELEMENT_LEN, taken);
    }
}

// How many elements of T so many records take.
template <typename T>
constexpr uint32_t GetSortLen(uint32_t records)
{
    return records * (sizeof(npuemu::SortRecord<T>) / sizeof(T));
}

template <typename T>
constexpr uint32_t GetSortOffset(uint32_t records)
{
    return GetSortLen<T>(records);
}

} // namespace AscendC

// CANN's sorting headers leave these in the global scope, and ops use them.
namespace {
constexpr uint32_t TWO = 2, THREE = 3, FOUR = 4;
}
