// From registers into UB.
#pragma once

#include "ascendc/reg/registers.h"

namespace AscendC {

enum class SpecialPurposeReg { AR = 74 };

// AR counts the bytes that Squeeze has kept.
template <SpecialPurposeReg>
void ClearSpr()
{
    npuemu::core().squeezedBytes = npuemu::core().storedBytes = 0;
}

template <SpecialPurposeReg>
int64_t GetSpr()
{
    return npuemu::core().squeezedBytes;
}

namespace Reg {

using AscendC::ClearSpr;
using AscendC::GetSpr;

enum class StoreDist {
    DIST_NORM, DIST_NORM_B8, DIST_NORM_B16, DIST_NORM_B32, DIST_PACK_B16, DIST_PACK_B32, DIST_PACK_B64, DIST_PACK4_B32,
    DIST_FIRST_ELEMENT_B8, DIST_FIRST_ELEMENT_B16, DIST_FIRST_ELEMENT_B32, DIST_INTLV_B8, DIST_INTLV_B16,
    DIST_INTLV_B32,
};

} // namespace Reg
} // namespace AscendC

namespace npuemu::reg {

// The low `keptBytes` of each slot of the register are stored side by side.
struct Packing {
    int slotBytes, keptBytes;
};

// In the order of StoreDist, whose first value takes its width from the register.
constexpr Packing PACKINGS[] = {
    {}, {1, 1}, {2, 2}, {4, 4}, {2, 1}, {4, 2}, {8, 4}, {4, 1}, {1, 1}, {2, 2}, {4, 4}, {1, 1}, {2, 2}, {4, 4},
};

// Stores those of slots [first, end) that the mask enables.
inline void storeSlots(void* address, const void* lanes, Packing packing, const MaskReg& mask, int slots, int first,
                       int end)
{
    mask.requireSet();
    while (end > first && !mask.has(end - 1, slots)) {
        --end;
    }
    if (end > first) {
        checkLocalPointer(address, (end - first) * packing.keptBytes, BLOCK_BYTES, true);
    }
    for (int slot = first; slot < end; ++slot) {
        if (mask.has(slot, slots)) {
            memcpy(offsetBy(address, (slot - first) * packing.keptBytes), offsetBy(lanes, slot * packing.slotBytes),
                   packing.keptBytes);
        }
    }
}

template <StoreDist dist, typename R>
void store(void* address, const R& src, const MaskReg& mask, Site site)
{
    enter("Reg::StoreAlign", site);
    constexpr int OWN = sizeof(Lane<R>);
    constexpr Packing PACKING = dist == StoreDist::DIST_NORM ? Packing{OWN, OWN} : PACKINGS[static_cast<int>(dist)];
    if constexpr (dist >= StoreDist::DIST_FIRST_ELEMENT_B8) {
        storeBytes(address, src.lanes, PACKING.keptBytes, PACKING.keptBytes);
    } else {
        constexpr int SLOTS = sizeof src.lanes / PACKING.slotBytes;
        storeSlots(address, src.lanes, PACKING, mask, SLOTS, 0, SLOTS);
    }
}

} // namespace npuemu::reg

namespace AscendC::Reg {

template <typename = DefaultType, StoreDist dist = StoreDist::DIST_NORM, typename R, typename T,
          typename = npuemu::reg::Lane<R>>
void StoreAlign(T* address, const R& src, const MaskReg& mask, npuemu::Site site = {})
{
    npuemu::reg::store<dist>(address, src, mask, site);
}

template <typename = DefaultType, PostLiteral post, StoreDist dist = StoreDist::DIST_NORM, typename R, typename T>
void StoreAlign(T*& address, const R& src, int32_t stride, const MaskReg& mask, npuemu::Site site = {})
{
    npuemu::reg::store<dist>(npuemu::reg::step<post>(address, stride * int64_t{sizeof(T)}), src, mask, site);
}

template <typename = DefaultType, StoreDist dist = StoreDist::DIST_NORM, typename R, typename T>
void StoreAlign(T* address, const R& src, AddrReg offset, const MaskReg& mask, npuemu::Site site = {})
{
    npuemu::reg::store<dist>(npuemu::reg::offsetBy(address, offset.bytes), src, mask, site);
}

// Interleaves two whole registers, whatever the mask.
template <typename = DefaultType, StoreDist dist, typename R, typename T>
void StoreAlign(T* address, const R& even, const R& odd, const MaskReg&, npuemu::Site site = {})
{
    npuemu::enter("Reg::StoreAlign", site);
    constexpr int WIDTH = npuemu::reg::PACKINGS[static_cast<int>(dist)].slotBytes;
    uint8_t both[2 * npuemu::REPEAT_BYTES / WIDTH][WIDTH];
    for (size_t slot = 0; slot < sizeof both / WIDTH; ++slot) {
        memcpy(both[slot], npuemu::reg::offsetBy((slot % 2 == 0 ? even : odd).lanes, slot / 2 * WIDTH), WIDTH);
    }
    npuemu::reg::storeBytes(address, both, sizeof both, npuemu::BLOCK_BYTES);
}

template <typename = DefaultType, StoreDist dist, typename R, typename T>
void StoreAlign(T* address, const R& even, const R& odd, AddrReg offset, const MaskReg& mask, npuemu::Site site = {})
{
    StoreAlign<T, dist>(npuemu::reg::offsetBy(address, offset.bytes), even, odd, mask, site);
}

template <typename = DefaultType, DataCopyMode, typename R, typename T>
void StoreAlign(T* address, const R& src, uint32_t blockStride, const MaskReg& mask, npuemu::Site site = {})
{
    npuemu::enter("Reg::StoreAlign", site);
    constexpr int WIDTH = sizeof(npuemu::reg::Lane<R>), PER_BLOCK = npuemu::BLOCK_BYTES / WIDTH;
    for (int64_t block = 0; block < R::LANES / PER_BLOCK; ++block) {
        npuemu::reg::storeSlots(npuemu::reg::offsetBy(address, block * blockStride * npuemu::BLOCK_BYTES), src.lanes,
                                {WIDTH, WIDTH}, mask, R::LANES, block * PER_BLOCK, (block + 1) * PER_BLOCK);
    }
}

template <typename = DefaultType, DataCopyMode mode, PostLiteral post, typename R, typename T>
void StoreAlign(T*& address, const R& src, uint32_t blockStride, int32_t repeatStride, const MaskReg& mask,
                npuemu::Site site = {})
{
    T* start = npuemu::reg::step<post>(address, repeatStride * int64_t{npuemu::BLOCK_BYTES});
    StoreAlign<T, mode>(start, src, blockStride, mask, site);
}

template <typename T, MaskDist dist = MaskDist::DIST_NORM>
void StoreAlign(T* address, const MaskReg& mask, npuemu::Site site = {})
{
    npuemu::enter("Reg::StoreAlign", site);
    constexpr int KEPT = dist == MaskDist::DIST_PACK ? MaskReg::BITS / 2 : MaskReg::BITS;
    const MaskReg packed = npuemu::reg::maskWhere(MaskReg::BITS, [&](int bit) { return mask.has(bit % KEPT, KEPT); });
    npuemu::reg::storeBytes(address, packed.bits, KEPT / 8, KEPT / 8);
}

template <typename T, PostLiteral post, MaskDist dist = MaskDist::DIST_NORM>
void StoreAlign(T*& address, const MaskReg& mask, int32_t bytes, npuemu::Site site = {})
{
    StoreAlign<T, dist>(npuemu::reg::step<post>(address, bytes), mask, site);
}

template <typename T, MaskDist dist = MaskDist::DIST_NORM>
void StoreAlign(T* address, const MaskReg& mask, AddrReg offset, npuemu::Site site = {})
{
    StoreAlign<T, dist>(npuemu::reg::offsetBy(address, offset.bytes), mask, site);
}

template <typename = DefaultType, typename R, typename T>
void Store(T* address, const R& src, uint32_t count = R::LANES, npuemu::Site site = {})
{
    npuemu::enter("Reg::Store", site);
    npuemu::reg::storeBytes(address, src.lanes, (count < R::LANES ? count : R::LANES) * sizeof(T), sizeof(T));
}

template <typename = DefaultType, PostLiteral post = PostLiteral::POST_MODE_UPDATE, typename R, typename T>
void StoreUnAlign(T*& address, const R& src, UnalignRegForStore&, uint32_t count, npuemu::Site site = {})
{
    Store(npuemu::reg::step<post>(address, count * sizeof(T)), src, count, site);
}

template <typename = DefaultType, PostLiteral = PostLiteral::POST_MODE_UPDATE, typename R, typename T>
void StoreUnAlign(T* address, const R& src, UnalignRegForStore&, AddrReg& offset, npuemu::Site site = {})
{
    Store(npuemu::reg::offsetBy(address, offset.bytes), src, R::LANES, site);
    offset.bytes += sizeof src.lanes;
}

// Appends what the last Squeeze kept.
template <typename = DefaultType, PostLiteral = PostLiteral::POST_MODE_UPDATE, typename R, typename T,
          typename = npuemu::reg::Lane<R>>
void StoreUnAlign(T* address, const R& src, UnalignRegForStore&, npuemu::Site site = {})
{
    npuemu::Core& current = npuemu::core();
    const uint32_t count = (current.squeezedBytes - current.storedBytes) / sizeof(T);
    Store(npuemu::reg::offsetBy(address, current.storedBytes), src, count, site);
    current.storedBytes = current.squeezedBytes;
}

// Stores one bit for each lane of T.
template <typename T>
void StoreUnAlign(T*& address, const MaskReg& mask, UnalignRegForStore&, npuemu::Site site = {})
{
    npuemu::enter("Reg::StoreUnAlign", site);
    constexpr int LANES = RegTensor<T>::LANES;
    const MaskReg packed = npuemu::reg::maskWhere(MaskReg::BITS, [&](int bit) { return mask.has(bit % LANES, LANES); });
    npuemu::reg::storeBytes(npuemu::reg::step<PostLiteral::POST_MODE_UPDATE>(address, LANES / 8), packed.bits,
                            LANES / 8, sizeof(T));
}

template <typename T, PostLiteral post = PostLiteral::POST_MODE_UPDATE>
void StoreUnAlignPost(T*& address, UnalignRegForStore&, int32_t stride, npuemu::Site = {})
{
    npuemu::reg::step<post>(address, stride * int64_t{sizeof(T)});
}

template <typename T>
void StoreUnAlignPost(T*, UnalignRegForStore&, npuemu::Site = {})
{
}

template <typename T>
void StoreUnAlignPost(T*, UnalignRegForStore&, AddrReg, npuemu::Site = {})
{
}

// Of one-byte elements, only the even lanes take part.
template <typename = DefaultType, typename = DefaultType, typename R, typename Indices, typename T>
void Scatter(T* base, const R& src, const Indices& indices, const MaskReg& mask, npuemu::Site site = {})
{
    npuemu::enter("Reg::Scatter", site);
    constexpr int LANES = R::LANES < Indices::LANES ? R::LANES : Indices::LANES;
    for (int lane = 0; lane < LANES; ++lane) {
        if (mask.has(lane, LANES)) {
            npuemu::reg::storeBytes(base + indices.lanes[lane], &src.lanes[sizeof(T) == 1 ? 2 * lane : lane], sizeof(T),
                                    sizeof(T));
        }
    }
}

} // namespace AscendC::Reg
