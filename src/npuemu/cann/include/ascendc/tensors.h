// LocalTensor and GlobalTensor. Making one checks nothing, since idle blocks form addresses that they never use.
#pragma once

#include "ascendc/types.h"
#include "npuemu/local.h"

namespace AscendC {

enum class TPosition {
    GM, A1, A2, B1, B2, C1, C2, CO1, CO2, VECIN, VECOUT, VECCALC, SPM, TSCM, C2PIPE2GM, C2PIPE2LOCAL, MAX,
    LCM = VECCALC,
};
using QuePosition = TPosition;

enum class DataFormat : uint8_t { ND, NZ, NCHW, NC1HWC0, NHWC };
enum class CacheMode { CACHE_MODE_DISABLE, CACHE_MODE_NORMAL, CACHE_MODE_LAST, CACHE_MODE_PERSISTENT };
enum class CacheRwMode { READ = 1, WRITE, RW };

constexpr int K_MAX_DIM = 8;

struct ShapeInfo {
    ShapeInfo() = default;

    ShapeInfo(uint8_t dims, const uint32_t sizes[], DataFormat format = DataFormat::ND)
        : ShapeInfo(dims, sizes, dims, sizes, format)
    {
    }

    ShapeInfo(uint8_t dims, const uint32_t sizes[], uint8_t originalDims, const uint32_t originalSizes[],
              DataFormat format)
        : shapeDim(dims), originalShapeDim(originalDims), dataFormat(format)
    {
        memcpy(shape, sizes, dims * sizeof *shape);
        memcpy(originalShape, originalSizes, originalDims * sizeof *shape);
    }

    uint8_t shapeDim = 0;
    uint8_t originalShapeDim = 0;
    uint32_t shape[K_MAX_DIM] = {};
    uint32_t originalShape[K_MAX_DIM] = {};
    DataFormat dataFormat = DataFormat::ND;
};

} // namespace AscendC

namespace npuemu {

constexpr Memory memoryOf(AscendC::TPosition position)
{
    using AscendC::TPosition;
    switch (position) {
    case TPosition::A1:
    case TPosition::B1:
    case TPosition::C1:
    case TPosition::TSCM:
    case TPosition::SPM:
        return Memory::L1;
    case TPosition::A2:
        return Memory::L0A;
    case TPosition::B2:
        return Memory::L0B;
    case TPosition::CO1:
        return Memory::L0C;
    case TPosition::C2:
        return Memory::BIAS;
    case TPosition::C2PIPE2GM:
        return Memory::SCALES;
    default:
        return Memory::UB;
    }
}

template <typename T>
constexpr int64_t bytesFor(int64_t elements)
{
    return ELEMENT_BITS<T> == 4 ? elements / 2 : elements * int64_t{sizeof(T)};
}

// What an operator gives. It is computed when it is assigned to a tensor.
template <typename Compute>
struct Expression {
    Compute compute;
};

// A tensor without its element type.
struct LocalView {
    Buffer* buffer = nullptr;
    int64_t offset = 0;
    int64_t bytes = 0;
    AscendC::TPosition position = AscendC::TPosition::VECCALC;
};

} // namespace npuemu

namespace AscendC {

template <typename T>
class LocalTensor {
public:
    using PrimType = T;

    LocalTensor() = default;
    explicit LocalTensor(const npuemu::LocalView& view) : view_(view) {}

    LocalTensor(TPosition position, uint32_t address, uint32_t elements, npuemu::Site site = {})
    {
        npuemu::enter("LocalTensor", site);
        int64_t bytes = npuemu::bytesFor<T>(elements);
        // Nothing checks this size on a card, and opbase overstates it. Only an access past the end of UB is a fault.
        const npuemu::Chip& chip = npuemu::chip(npuemu::COMPILED_ARCH);
        const bool startsInUb = npuemu::memoryOf(position) == npuemu::Memory::UB && address < chip.ubReported;
        bytes = startsInUb && address + bytes > chip.ubPhysical ? chip.ubReported - address : bytes;
        view_ = {npuemu::placeBuffer(address, bytes, npuemu::memoryOf(position)), 0, bytes, position};
    }

    template <typename Compute>
    void operator=(const npuemu::Expression<Compute>& expression)
    {
        expression.compute(*this);
    }

    LocalTensor operator[](uint32_t index) const
    {
        const int64_t skipped = npuemu::bytesFor<T>(index);
        return LocalTensor({view_.buffer, view_.offset + skipped, view_.bytes - skipped, view_.position});
    }

    T& operator()(uint32_t index, npuemu::Site site = {}) const { return scalar("operator()", index, site); }
    T GetValue(uint32_t index, npuemu::Site site = {}) const { return scalar("GetValue", index, site); }

    template <typename Value>
    void SetValue(uint32_t index, Value value, npuemu::Site site = {}) const
    {
        scalar("SetValue", index, site) = static_cast<T>(value);
    }

    template <typename U>
    LocalTensor<U> ReinterpretCast() const
    {
        return LocalTensor<U>(view_);
    }

    uint64_t GetPhyAddr(uint32_t index = 0, npuemu::Site site = {}) const
    {
        npuemu::enter("GetPhyAddr", site);
        return reinterpret_cast<uint64_t>(access(0, "a tensor") + index);
    }

    uint32_t GetSize() const { return view_.bytes * 8 / npuemu::ELEMENT_BITS<T>; }
    uint32_t GetLength() const { return view_.bytes; }
    int32_t GetPosition() const { return static_cast<int32_t>(view_.position); }
    void SetSize(uint32_t elements) { view_.bytes = npuemu::bytesFor<T>(elements); }
    void SetAddr(const npuemu::LocalView& address) { view_ = address; }
    void SetBufferLen(uint32_t bytes) { view_.bytes = bytes; }
    void SetShapeInfo(const ShapeInfo& shape) { shape_ = shape; }
    ShapeInfo GetShapeInfo() const { return shape_; }

    // The emulator's own: the first `count` elements, checked.
    T* access(int64_t count, const char* operand, uint32_t alignment = npuemu::BLOCK_BYTES) const
    {
        return reinterpret_cast<T*>(
            npuemu::localAccess(view_.buffer, view_.offset, npuemu::bytesFor<T>(count), alignment, operand));
    }

    const npuemu::LocalView& view() const { return view_; }

private:
    T& scalar(const char* api, uint32_t index, npuemu::Site site) const
    {
        npuemu::enter(api, site);
        const int64_t offset = view_.offset + int64_t{index} * sizeof(T);
        return *reinterpret_cast<T*>(npuemu::localAccess(view_.buffer, offset, sizeof(T), 1, "a tensor"));
    }

    npuemu::LocalView view_;
    ShapeInfo shape_;
};

template <typename T>
class GlobalTensor {
public:
    using PrimType = T;

    void SetGlobalBuffer(T* address, uint64_t elements = 0)
    {
        address_ = address;
        elements_ = elements;
    }

    GlobalTensor operator[](uint64_t index) const
    {
        GlobalTensor rest;
        rest.SetGlobalBuffer(GetPhyAddr(index), elements_ > index ? elements_ - index : 0);
        return rest;
    }

    T& operator()(uint64_t index, npuemu::Site site = {}) const
    {
        npuemu::enter("operator()", site);
        npuemu::checkGlobal(address_ + index, sizeof(T));
        return address_[index];
    }

    T GetValue(uint64_t index, npuemu::Site site = {}) const
    {
        npuemu::enter("GetValue", site);
        npuemu::checkGlobal(address_ + index, sizeof(T));
        return address_[index];
    }

    void SetValue(uint64_t index, T value, npuemu::Site site = {}) const
    {
        npuemu::enter("SetValue", site);
        npuemu::writeGlobal(address_ + index, &value, sizeof(T));
    }

    template <typename U>
    GlobalTensor<U> ReinterpretCast() const
    {
        GlobalTensor<U> other;
        other.SetGlobalBuffer(reinterpret_cast<U*>(address_), elements_ * sizeof(T) / sizeof(U));
        return other;
    }

    template <CacheRwMode = CacheRwMode::RW>
    void SetL2CacheHint(CacheMode)
    {
    }

    T* GetPhyAddr(uint64_t index = 0) const { return address_ + npuemu::bytesFor<T>(index) / int64_t{sizeof(T)}; }
    uint64_t GetSize() const { return elements_; }
    void SetShapeInfo(const ShapeInfo& shape) { shape_ = shape; }
    ShapeInfo GetShapeInfo() const { return shape_; }

private:
    T* address_ = nullptr;
    uint64_t elements_ = 0;
    ShapeInfo shape_;
};

} // namespace AscendC
