// Tiling that the host computes for a high-level call. Only Matmul reads its own.
#pragma once

#include <cstdint>

#include "cube/tiling_data.h"

namespace AscendC {

enum class SortType { RADIX_SORT, MERGE_SORT };

struct SortConfig {
    SortType type = SortType::RADIX_SORT;
    bool isDescend = false;
    bool hasSrcIndex = false; // these two are for the host, which asks how much scratch memory a form needs
    bool hasDstIndex = false;
};

} // namespace AscendC

namespace AscendC::tiling {

struct SoftMaxTiling {
    uint32_t srcM = 0, srcK = 0, srcSize = 0, outMaxM = 0, outMaxK = 0, outMaxSize = 0, splitM = 0, splitK = 0;
    uint32_t splitSize = 0, reduceM = 0, reduceK = 0, reduceSize = 0, rangeM = 0, tailM = 0, tailSplitSize = 0;
    uint32_t tailReduceSize = 0;
};

} // namespace AscendC::tiling

using AscendC::tiling::SoftMaxTiling;
