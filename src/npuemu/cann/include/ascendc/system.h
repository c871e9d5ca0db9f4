// What a kernel may ask about the core that it runs on, and scalar helpers.
#pragma once

#include <algorithm> // sources rely on CANN's headers for it
#include <ctime>
#include <limits>
#include <tuple>

#include "ascendc/types.h"

constexpr int32_t g_coreType = npuemu::ON_CUBE ? 1 : 2;

inline void icache_preload(int64_t) {}
constexpr int32_t get_repeat_ceiling(int32_t a, int32_t b) { return (a + b - 1) / b; }
inline int64_t get_block_idx() { return npuemu::core().group; }
inline int64_t get_block_num() { return npuemu::core().blocks; }

constexpr uint32_t VECTOR_REG_WIDTH_2XVL = 2 * npuemu::REPEAT_BYTES;

// bisheng builds these in. The empty pack lets std::min, or a source's own, win where both fit.
template <typename T, typename U, typename... None>
constexpr std::common_type_t<T, U> min(T a, U b, None...)
{
    return b < a ? b : a;
}

template <typename T, typename U, typename... None>
constexpr std::common_type_t<T, U> max(T a, U b, None...)
{
    return a < b ? b : a;
}

#ifndef likely
#define likely(condition) __builtin_expect(!!(condition), 1)
#endif
#ifndef unlikely
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#endif

namespace AscendC {

constexpr int32_t ONE_BLK_SIZE = npuemu::BLOCK_BYTES;
constexpr int32_t ONE_BLOCK_SIZE = npuemu::BLOCK_BYTES;
constexpr int32_t ONE_REPEAT_BYTE_SIZE = npuemu::REPEAT_BYTES;
constexpr uint32_t CACHE_LINE_SIZE = 64;
constexpr int32_t DEFAULT_BLK_NUM = 8;
constexpr int32_t DEFAULT_BLK_STRIDE = 1;
constexpr int32_t DEFAULT_REPEAT_STRIDE = 8;
constexpr int32_t MAX_REPEAT_TIMES = 255;
constexpr uint32_t VECTOR_REG_WIDTH = npuemu::REPEAT_BYTES;
constexpr uint32_t TOTAL_UB_SIZE = npuemu::IS_ARCH22 ? 196608 : 253952;
constexpr uint32_t F32_INF = 0x7F800000, F32_NEG_INF = 0xFF800000, F32_NAN = 0x7FC00000;

constexpr int32_t MIX = 0, AIC = 1, AIV = 2;
using ::g_coreType;
using ::VECTOR_REG_WIDTH_2XVL;

inline int64_t GetBlockIdx() { return npuemu::core().block; }
inline int64_t GetBlockNum() { return npuemu::core().blocks; }
inline int64_t GetSubBlockIdx() { return npuemu::core().subBlock; }
inline int64_t GetSubBlockNum() { return npuemu::core().subBlocks; }
inline int64_t GetTaskRatio() { return GetSubBlockNum(); }
inline int64_t GetTaskRation() { return GetSubBlockNum(); }
inline int64_t GetSystemCycle() { return std::clock(); }
inline void InitSocState() {}
inline void ICachePreLoad(int64_t) {}

constexpr int16_t GetDataBlockSizeInBytes() { return npuemu::BLOCK_BYTES; }
constexpr uint32_t GetVecLen() { return npuemu::REPEAT_BYTES; }
constexpr uint32_t GetUBSizeInBytes() { return TOTAL_UB_SIZE; }

constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return DivCeil(a, b) * b; }
constexpr uint32_t Ceil(uint32_t a, uint32_t b) { return DivCeil(a, b); }
constexpr uint32_t ConstCeil(uint32_t a, uint32_t b) { return DivCeil(a, b); }
constexpr int32_t CeilDivision(int32_t a, int32_t b) { return b == 0 ? 0 : (a + b - 1) / b; }

inline int64_t CountLeadingZero(uint64_t value) { return value == 0 ? 64 : __builtin_clzll(value); }

template <int bit>
int64_t GetBitCount(uint64_t value)
{
    return __builtin_popcountll(bit != 0 ? value : ~value);
}

template <int bit>
int64_t GetSFFValue(uint64_t value)
{
    return __builtin_ffsll(bit != 0 ? value : ~value) - 1;
}

// The names from before CANN 9.
inline int64_t ScalarCountLeadingZero(uint64_t value) { return CountLeadingZero(value); }

template <int bit>
int64_t ScalarGetCountOfValue(uint64_t value)
{
    return GetBitCount<bit>(value);
}

template <int bit>
int64_t ScalarGetSFFValue(uint64_t value)
{
    return GetSFFValue<bit>(value);
}

template <typename T>
struct NumericLimits {
    static constexpr T Max() { return pick(0x7BFF, 0x7F7F, Host::max()); }
    static constexpr T Lowest() { return pick(0xFBFF, 0xFF7F, Host::lowest()); }
    static constexpr T Min() { return pick(0x0400, 0x0080, Host::min()); }
    static constexpr T DeNormMin() { return pick(0x0001, 0x0001, Host::denorm_min()); }
    static constexpr T Infinity() { return pick(0x7C00, 0x7F80, Host::infinity()); }
    static constexpr T NegativeInfinity() { return pick(0xFC00, 0xFF80, -Host::infinity()); }
    static constexpr T QuietNaN() { return pick(0x7E00, 0x7FC0, Host::quiet_NaN()); }

private:
    using Host = std::numeric_limits<npuemu::Wide<T>>;

    static constexpr T pick(uint16_t halfBits, uint16_t bfloatBits, npuemu::Wide<T> other)
    {
        if constexpr (npuemu::IS_SHORT_FLOAT<T>) {
            return npuemu::bitCast<T>(std::is_same_v<T, half> ? halfBits : bfloatBits);
        } else {
            return other;
        }
    }
};

// Ascend C's small standard library is the host's.
namespace Std {

using namespace std;

template <typename T, typename U>
using IsSame = is_same<T, U>;

template <typename>
constexpr bool always_false_v = false;

template <typename T, typename U>
constexpr T min(T a, U b)
{
    return b < a ? b : a;
}

template <typename T, typename U>
constexpr T max(T a, U b)
{
    return a < b ? b : a;
}

} // namespace Std

} // namespace AscendC

// The compiler's built-in forms. They are templates so that an op's own function of the same name comes first.
template <typename = void>
int64_t clz(uint64_t value)
{
    return AscendC::CountLeadingZero(value);
}

template <typename = void>
int64_t bcnt1(uint64_t value)
{
    return AscendC::GetBitCount<1>(value);
}
