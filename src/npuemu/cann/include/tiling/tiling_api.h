// How much scratch memory the high-level calls ask for. The emulator's need none, so each asks for one repeat; a card's
// ask for more.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>

#include "graph/tensor.h"
#include "graph/types.h"
#include "kernel_tiling/kernel_tiling.h"
#include "platform/platform_ascendc.h"
#include "register/tilingdata_base.h"
#include "tiling/matrix/matmul_tiling.h"

namespace AscendC {

// The last arguments are the parameters before the two results.
#define NPUEMU_SCRATCH_SIZES(Function, ...)                                                                            \
    inline void Function(__VA_ARGS__, uint32_t& most, uint32_t& least) { most = least = npuemu::REPEAT_BYTES; }

#define NPUEMU_SCRATCH(Name) NPUEMU_SCRATCH_SIZES(Get##Name##MaxMinTmpSize, const ge::Shape&, uint32_t, bool)

#define NPUEMU_ARCH35_SCRATCH(Name)                                                                                    \
    NPUEMU_SCRATCH_SIZES(Get##Name##MaxMinTmpSize, const platform_ascendc::PlatformAscendC&, const ge::Shape&,         \
                         uint32_t, bool)

NPUEMU_SCRATCH(Acos) NPUEMU_SCRATCH(Acosh) NPUEMU_SCRATCH(Asin) NPUEMU_SCRATCH(Asinh) NPUEMU_SCRATCH(Atan)
NPUEMU_SCRATCH(Atanh) NPUEMU_SCRATCH(Axpy) NPUEMU_SCRATCH(Ceil) NPUEMU_SCRATCH(Clamp) NPUEMU_SCRATCH(Cos)
NPUEMU_SCRATCH(Cosh) NPUEMU_SCRATCH(Digamma) NPUEMU_SCRATCH(Erf) NPUEMU_SCRATCH(Erfc) NPUEMU_SCRATCH(Exp)
NPUEMU_SCRATCH(Floor) NPUEMU_SCRATCH(Fmod) NPUEMU_SCRATCH(Frac) NPUEMU_SCRATCH(GeGLU) NPUEMU_SCRATCH(Hypot)
NPUEMU_SCRATCH(Lgamma) NPUEMU_SCRATCH(Log) NPUEMU_SCRATCH(Log2) NPUEMU_SCRATCH(Log10) NPUEMU_SCRATCH(ReGlu)
NPUEMU_SCRATCH(Round) NPUEMU_SCRATCH(Sigmoid) NPUEMU_SCRATCH(Sign) NPUEMU_SCRATCH(Sin) NPUEMU_SCRATCH(Sinh)
NPUEMU_SCRATCH(Tan) NPUEMU_SCRATCH(Tanh) NPUEMU_SCRATCH(Trunc) NPUEMU_SCRATCH(Xor)
NPUEMU_ARCH35_SCRATCH(Fma) NPUEMU_ARCH35_SCRATCH(IsInf) NPUEMU_ARCH35_SCRATCH(IsNan) NPUEMU_ARCH35_SCRATCH(Rint)

#define NPUEMU_REDUCE_SCRATCH(Name)                                                                                    \
    NPUEMU_SCRATCH_SIZES(GetReduce##Name##MaxMinTmpSize, const ge::Shape&, int /*dataType*/, ReducePattern, bool, bool)

enum class ReducePattern : uint32_t { AR, RA };

NPUEMU_REDUCE_SCRATCH(Max) NPUEMU_REDUCE_SCRATCH(Mean) NPUEMU_REDUCE_SCRATCH(Min) NPUEMU_REDUCE_SCRATCH(Sum)

NPUEMU_SCRATCH_SIZES(GetBroadCastMaxMinTmpSize, const platform_ascendc::PlatformAscendC&, const ge::Shape&,
                     const ge::Shape&, uint32_t, bool)
NPUEMU_SCRATCH_SIZES(GetSiluTmpSize, const ge::Shape&, uint32_t, bool)
NPUEMU_SCRATCH_SIZES(GetSwishTmpSize, const ge::Shape&, uint32_t, bool)
NPUEMU_SCRATCH_SIZES(GetGeluMaxMinTmpSize, const ge::Shape&, uint32_t)
NPUEMU_SCRATCH_SIZES(GetPowerMaxMinTmpSize, const ge::Shape&, const ge::Shape&, bool, uint32_t, bool)

#undef NPUEMU_SCRATCH_SIZES
#undef NPUEMU_SCRATCH
#undef NPUEMU_REDUCE_SCRATCH
#undef NPUEMU_ARCH35_SCRATCH

inline void GetSwiGLUMaxMinTmpSize(const ge::Shape&, uint32_t, uint32_t& most, uint32_t& least, bool)
{
    most = least = npuemu::REPEAT_BYTES;
}

// Scratch memory as a multiple of the operand's size, and in bytes beyond that.
inline void GetFmodTmpBufferFactorSize(uint32_t, uint32_t& factor, uint32_t& extra) { factor = extra = 0; }

inline void GetPowerTmpBufferFactorSize(bool, bool, bool, uint32_t, uint32_t& factor, uint32_t& extra)
{
    factor = extra = 0;
}

inline uint32_t GetGeluMaxTmpSize(const ge::Shape&, uint32_t) { return npuemu::REPEAT_BYTES; }
inline uint32_t GetGeluMinTmpSize(const ge::Shape&, uint32_t) { return npuemu::REPEAT_BYTES; }
inline uint32_t GetSoftMaxMaxTmpSize(const ge::Shape&, uint32_t, bool) { return npuemu::REPEAT_BYTES; }
inline uint32_t GetSoftMaxMinTmpSize(const ge::Shape&, uint32_t, bool) { return npuemu::REPEAT_BYTES; }

// These ask for what a card's calls need, since a tiling sets its tile size by the answer.
inline void GetSortMaxMinTmpSize(const ge::Shape& shape, ge::DataType values, ge::DataType indices, bool reusesSource,
                                 const SortConfig& config, uint32_t& most, uint32_t& least)
{
    const uint32_t count = shape.GetShapeSize(), valueBytes = ge::GetSizeByDataType(values);
    const bool makesIndices = config.hasDstIndex && !config.hasSrcIndex;
    const uint32_t copies = valueBytes + (config.hasSrcIndex ? ge::GetSizeByDataType(indices) : 0);
    const uint32_t wide = 7 + (makesIndices ? 4 : 0) + (reusesSource ? 0 : copies);
    const uint32_t each = valueBytes > 1 ? wide : makesIndices ? 5 : 7;
    most = least = config.type == SortType::MERGE_SORT ? 8 * count : (count + 31) / 32 * 32 * each + 512;
}

inline uint32_t GetSortTmpSize(const platform_ascendc::PlatformAscendC&, uint32_t count, uint32_t) { return 8 * count; }
inline uint32_t GetConcatTmpSize(const platform_ascendc::PlatformAscendC&, uint32_t, uint32_t) { return 0; }

inline void SoftMaxTilingFunc(const ge::Shape& shape, uint32_t, uint32_t, tiling::SoftMaxTiling& result)
{
    result.srcSize = shape.GetShapeSize();
    result.srcK = shape.GetDim(shape.GetDimNum() - 1);
    result.srcM = result.srcSize / result.srcK;
}

} // namespace AscendC
