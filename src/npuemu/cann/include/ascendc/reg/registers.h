// The register API's data types, and the loop over lanes that its calls share.
#pragma once

#include "ascendc/compare.h"
#include "ascendc/rounding.h"

template <auto function, typename... Arguments>
void asc_vf_call(Arguments&&... arguments)
{
    function(arguments...);
}

namespace AscendC {

using ::asc_vf_call;

template <auto function, typename... Arguments>
void VF_CALL(Arguments&&... arguments)
{
    function(arguments...);
}

namespace Reg {

struct DefaultType {};

enum class MaskMergeMode { UNKNOWN = -1, MERGING, ZEROING };
enum class HighLowPart { LOWEST, HIGHEST };
enum class RegLayout { UNKNOWN = -1, ZERO, ONE, TWO, THREE };
enum class PostLiteral { POST_MODE_NORMAL, POST_MODE_UPDATE };
enum class DataCopyMode { DATA_BLOCK_COPY = 1 };
enum class MaskDist { DIST_NORM, DIST_US, DIST_DS, DIST_PACK };
enum class MemType { VEC_STORE, VEC_LOAD, SCALAR_STORE, SCALAR_LOAD, VEC_ALL, SCALAR_ALL };

struct RegTrait {
    int REG_NUM = 1;
};

inline constexpr RegTrait RegTraitNumOne{1};
inline constexpr RegTrait RegTraitNumTwo{2};

template <typename T, const RegTrait& regTrait = RegTraitNumOne>
struct RegTensor {
    using ActualT = T;
    static constexpr int REG_NUM = regTrait.REG_NUM;
    static constexpr int LANES = REG_NUM * npuemu::REPEAT_BYTES / sizeof(T);

    RegTensor() { memset(lanes, 0xFF, sizeof lanes); } // NaN until written

    T lanes[LANES];
};

// One bit for each byte of a register. A lane reads the lowest of its bits, so masks carry over between widths.
struct MaskReg {
    static constexpr int BITS = npuemu::REPEAT_BYTES;

    bool has(int lane, int lanes) const { return npuemu::getBit(bits, lane * (BITS / lanes)); }

    // On a card, a mask that nothing has set holds what an earlier function left in its register.
    void requireSet() const
    {
        if (!isSet) {
            npuemu::suspect("unset-mask", "is given a MaskReg that nothing has set; use CreateMask or UpdateMask");
        }
    }

    uint8_t bits[BITS / 8] = {};
    bool isSet = false;
};

struct AddrReg {
    int64_t bytes = 0;
};

// Unaligned access needs no staging here.
struct UnalignReg {};
using UnalignRegForLoad = UnalignReg;
using UnalignRegForStore = UnalignReg;

template <typename T>
AddrReg CreateAddrReg(uint16_t index0, uint32_t stride0, uint16_t index1 = 0, uint32_t stride1 = 0, uint16_t index2 = 0,
                      uint32_t stride2 = 0, uint16_t index3 = 0, uint32_t stride3 = 0)
{
    const uint32_t elements = index0 * stride0 + index1 * stride1 + index2 * stride2 + index3 * stride3;
    return {static_cast<int32_t>(elements) * int64_t{sizeof(T)}};
}

template <MemType, MemType>
void LocalMemBar()
{
}

} // namespace Reg

namespace MicroAPI = Reg;

} // namespace AscendC

namespace npuemu::reg {

using namespace AscendC::Reg;

// Also keeps an overload away from arguments that are not registers.
template <typename Register>
using Lane = typename Register::ActualT;

template <typename Register>
void enterLanes(const char* api, Site site, unsigned types = typeset::ANY)
{
    enterTyped<Lane<Register>>(api, site, typeset::NONE, types);
}

template <typename Test>
MaskReg maskWhere(int lanes, Test test)
{
    MaskReg mask;
    mask.isSet = true;
    for (int lane = 0; lane < lanes; ++lane) {
        setBit(mask.bits, lane * (MaskReg::BITS / lanes), test(lane));
    }
    return mask;
}

// Sets every lane to `value(lane)`, which may read `dst`.
template <typename Register, typename Value>
void fill(Register& dst, Value value)
{
    Lane<Register> result[Register::LANES];
    for (int lane = 0; lane < Register::LANES; ++lane) {
        result[lane] = static_cast<Lane<Register>>(value(lane));
    }
    memcpy(dst.lanes, result, sizeof result);
}

constexpr MaskMergeMode mergeMode(MaskMergeMode mode) { return mode; }

template <typename Options>
constexpr MaskMergeMode mergeMode(const Options* options)
{
    return options->mrgMode;
}

// Sets the enabled lanes, and clears or keeps the others.
template <auto mode, typename Register, typename Value>
void fillMasked(Register& dst, const MaskReg& mask, Value value)
{
    using T = Lane<Register>;
    mask.requireSet();
    fill(dst, [&](int lane) {
        const T otherwise = mergeMode(mode) == MaskMergeMode::MERGING ? dst.lanes[lane] : T(0);
        return mask.has(lane, Register::LANES) ? static_cast<T>(value(lane)) : otherwise;
    });
}

template <auto mode, typename Function, typename Register, typename... Sources>
void map(Function function, const MaskReg& mask, Register& dst, const Sources&... sources)
{
    fillMasked<mode>(dst, mask,
                     [&](int lane) { return element::apply<Lane<Register>>(function, sources.lanes[lane]...); });
}

template <typename T>
T* offsetBy(T* address, int64_t bytes)
{
    return (T*)((uint8_t*)address + bytes);
}

// The address for this access. POST_MODE_UPDATE moves the pointer afterwards; the other mode offsets the access.
template <PostLiteral mode, typename T>
T* step(T*& address, int64_t bytes)
{
    T* start = address;
    if (mode == PostLiteral::POST_MODE_UPDATE) {
        address = offsetBy(start, bytes);
        return start;
    }
    return offsetBy(start, bytes);
}

inline void loadBytes(void* to, const void* from, int64_t bytes, uint32_t alignment)
{
    checkLocalPointer(from, bytes, alignment, false);
    memcpy(to, from, bytes);
}

inline void storeBytes(void* to, const void* from, int64_t bytes, uint32_t alignment)
{
    if (bytes > 0) {
        checkLocalPointer(to, bytes, alignment, true);
        memcpy(to, from, bytes);
    }
}

} // namespace npuemu::reg
