// High-level calls that are told their operands' shapes: Broadcast, and reductions along an axis of a matrix.
#pragma once

#include "ascendc/copy.h"
#include "ascendc/math.h"
#include "ascendc/reduce.h"

namespace AscendC {

// R is the axis that is reduced, A the one that is kept.
namespace Pattern::Reduce {
struct AR {};
struct RA {};
} // namespace Pattern::Reduce

struct BroadcastTiling {
    uint32_t rank = 0;
};

} // namespace AscendC

namespace npuemu {

template <ReduceType type, bool averages, typename Pattern, typename T>
void reduceAxis(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t shape[], bool rowsAligned)
{
    constexpr bool alongRows = std::is_same_v<Pattern, AscendC::Pattern::Reduce::AR>;
    const int64_t pitch = rowsAligned ? wholeBlocks(shape[1] * sizeof(T)) / sizeof(T) : shape[1];
    const int64_t kept = shape[alongRows ? 0 : 1], reduced = shape[alongRows ? 1 : 0];
    const T* in = src.access((shape[0] - int64_t{1}) * pitch + shape[1], "src");
    // arch35 stores the rows' results one by one, so they may start anywhere.
    T* out = dst.access(kept, "dst", alongRows && !IS_ARCH22 ? sizeof(T) : BLOCK_BYTES);
    for (int64_t index = 0; index < kept; ++index) {
        const T* first = in + index * (alongRows ? pitch : 1);
        const T value = reduceElements<type>(first, reduced, alongRows ? 1 : pitch).value;
        out[index] = averages ? static_cast<T>(widen(value) / reduced) : value;
    }
}

} // namespace npuemu

namespace AscendC {

#define NPUEMU_REDUCE_AXIS(Name, TYPE, averages)                                                                       \
    template <typename T, typename Pattern, bool isReuseSource = false>                                                \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t shape[], bool rowsAligned,          \
              npuemu::Site site = {})                                                                                  \
    {                                                                                                                  \
        npuemu::enterTyped<T>(#Name, site, typeset::FLOATS, typeset::NUMBERS);                                         \
        npuemu::reduceAxis<ReduceType::TYPE, averages, Pattern>(dst, src, shape, rowsAligned);                         \
    }                                                                                                                  \
    template <typename T, typename Pattern, bool isReuseSource = false>                                                \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint8_t>&,                       \
              const uint32_t shape[], bool rowsAligned, npuemu::Site site = {})                                        \
    {                                                                                                                  \
        Name<T, Pattern>(dst, src, shape, rowsAligned, site);                                                          \
    }

NPUEMU_REDUCE_AXIS(ReduceSum, SUM, false)
NPUEMU_REDUCE_AXIS(ReduceMean, SUM, true)
NPUEMU_REDUCE_AXIS(ReduceMax, MAX, false)
NPUEMU_REDUCE_AXIS(ReduceMin, MIN, false)

#undef NPUEMU_REDUCE_AXIS

template <typename T, int32_t dims, int32_t axis, bool isReuseSource = false>
void Broadcast(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t dstShape[],
               const uint32_t srcShape[], npuemu::Extra /*scratch*/ = {}, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("Broadcast", site, typeset::FLOATS | typeset::INT8S, typeset::NUMBERS);
    const int64_t rows = dims == 2 ? dstShape[0] : 1, columns = dstShape[dims - 1];
    const int64_t srcRows = dims == 2 ? srcShape[0] : 1, srcColumns = srcShape[dims - 1];
    const T* in = src.access(srcRows * srcColumns, "src");
    T* out = dst.access(rows * columns, "dst");
    for (int64_t index = 0; index < rows * columns; ++index) {
        out[index] = in[index / columns % srcRows * srcColumns + index % columns % srcColumns];
    }
}

template <typename T, int32_t dims, int32_t axis, bool isReuseSource = false>
void BroadCast(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t dstShape[],
               const uint32_t srcShape[], npuemu::Extra scratch = {}, npuemu::Site site = {})
{
    Broadcast<T, dims, axis>(dst, src, dstShape, srcShape, scratch, site);
}

constexpr uint32_t MOST_BROADCAST_DIMS = 9;

template <typename T, int constRank = -1, uint32_t* = nullptr, uint32_t* = nullptr>
void GetBroadcastTilingInfo(uint32_t rank, const uint32_t*, const uint32_t*, bool srcInnerPad, BroadcastTiling& tiling,
                            npuemu::Site site = {})
{
    npuemu::enterTyped<T>("GetBroadcastTilingInfo", site, typeset::NONE, typeset::ANY);
    tiling.rank = constRank < 0 ? rank : constRank;
    npuemu::requireRange("rank", tiling.rank, 1, MOST_BROADCAST_DIMS);
    if (srcInnerPad) {
        npuemu::unsupported("srcInnerPad");
    }
}

// arch35's form, for any number of dimensions.
template <typename T, int constRank = -1, uint32_t* = nullptr, uint32_t* = nullptr, bool = false>
void Broadcast(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t* dstShape, const uint32_t* srcShape,
               BroadcastTiling* tiling, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("Broadcast", site, typeset::NONE, typeset::ANY);
    int64_t dstCount = 1, srcCount = 1;
    for (uint32_t dim = 0; dim < tiling->rank; ++dim) {
        dstCount *= dstShape[dim];
        srcCount *= srcShape[dim];
    }
    const T* in = src.access(srcCount, "src");
    T* out = dst.access(dstCount, "dst");
    for (int64_t index = 0; index < dstCount; ++index) {
        int64_t from = 0, pitch = 1, rest = index;
        for (int dim = tiling->rank - 1; dim >= 0; rest /= dstShape[dim], pitch *= srcShape[dim], --dim) {
            from += rest % dstShape[dim] % srcShape[dim] * pitch;
        }
        out[index] = in[from];
    }
}

} // namespace AscendC
