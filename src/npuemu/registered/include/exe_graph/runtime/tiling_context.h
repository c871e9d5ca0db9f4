// What a tiling function is given, and where it leaves its results.
#pragma once

#include <cstdlib>

#include "exe_graph/runtime/kernel_context.h"
#include "npuemu/runtime.h"
#include "platform/platform_infos_def.h"

namespace gert {

struct Dim3 {
    Dim3(uint32_t x, uint32_t y = 1, uint32_t z = 1) : x(x), y(y), z(z) {}

    uint32_t x, y, z;
};

class TilingData {
public:
    static constexpr size_t CAPACITY = 128 << 10;

    size_t GetCapacity() const { return CAPACITY; }
    size_t GetDataSize() const { return size_; }
    void SetDataSize(size_t size) { size_ = size; }
    void* GetData() { return bytes_; }
    const void* GetData() const { return bytes_; }

    template <typename T>
    ge::graphStatus Append(const T* values, size_t count)
    {
        if (size_ + count * sizeof(T) > CAPACITY) {
            return ge::GRAPH_FAILED;
        }
        memcpy(bytes_ + size_, values, count * sizeof(T));
        size_ += count * sizeof(T);
        return ge::GRAPH_SUCCESS;
    }

    template <typename T>
    ge::graphStatus Append(const T& value)
    {
        return Append(&value, 1);
    }

private:
    size_t size_ = 0;
    alignas(32) uint8_t bytes_[CAPACITY] = {};
};

} // namespace gert

namespace npuemu {

struct TilingResult {
    uint64_t key = 0;
    uint32_t blocks = 0;
    Site blocksSite{{}, nullptr, 0}; // of SetBlockDim
    uint32_t scheduleMode = 0;
    uint32_t localMemory = 0;
    size_t workspaces[16] = {};
    size_t workspaceCount = 0;
    gert::TilingData data;
};

} // namespace npuemu

namespace gert {

class TilingParseContext : public KernelContext {
public:
    TilingParseContext(const ComputeNodeInfo& node, void* compileInfo) : KernelContext(node), info_(compileInfo) {}

    fe::PlatFormInfos* GetPlatformInfo() const { return &fe::PlatFormInfos::current(); }
    const char* GetCompiledJson() const { return "{}"; }

    template <typename T>
    T* GetCompiledInfo()
    {
        return static_cast<T*>(info_);
    }

private:
    void* info_;
};

class TilingContext : public KernelContext {
public:
    using Shapes = const StorageShape*;

    TilingContext(const ComputeNodeInfo& node, const void* compileInfo, npuemu::TilingResult& result)
        : KernelContext(node), info_(compileInfo), result_(&result)
    {
    }

    fe::PlatFormInfos* GetPlatformInfo() const { return &fe::PlatFormInfos::current(); }
    int32_t GetDeterministic() const
    {
        const char* setting = getenv("NPUEMU_DETERMINISTIC");
        return setting != nullptr && *setting == '1';
    }

    int32_t GetDeterministicLevel() const { return GetDeterministic(); }
    const void* GetCompileInfo() const { return info_; }

    template <typename T>
    const T* GetCompileInfo() const
    {
        return static_cast<const T*>(info_);
    }

    Shapes GetInputShape(size_t index) const { return shapeOf(GetInputTensor(index)); }
    Shapes GetOptionalInputShape(size_t index) const { return shapeOf(GetOptionalInputTensor(index)); }
    Shapes GetRequiredInputShape(size_t index) const { return shapeOf(GetRequiredInputTensor(index)); }
    Shapes GetDynamicInputShape(size_t index, size_t at) const { return shapeOf(GetDynamicInputTensor(index, at)); }
    Shapes GetOutputShape(size_t index) const { return shapeOf(node_->outputs.present(index)); }

    // Every tensor is contiguous, so none is a view.
#define NPUEMU_NO_VIEW(Kind)                                                                                           \
    bool Kind##IsView(size_t, size_t = 0) const { return false; }                                                      \
    const Stride* Get##Kind##Stride(size_t, size_t = 0) const { return nullptr; }                                      \
    int64_t Get##Kind##Offset(size_t, size_t = 0) const { return -1; }
    NPUEMU_NO_VIEW(Input) NPUEMU_NO_VIEW(OptionalInput) NPUEMU_NO_VIEW(RequiredInput) NPUEMU_NO_VIEW(DynamicInput)
    NPUEMU_NO_VIEW(Output)
#undef NPUEMU_NO_VIEW

    ge::graphStatus SetBlockDim(uint32_t blocks, npuemu::Site site = {})
    {
        result_->blocksSite = site;
        return set(result_->blocks, blocks);
    }

    ge::graphStatus SetSimdNumBlocks(uint32_t blocks, npuemu::Site site = {}) { return SetBlockDim(blocks, site); }
    ge::graphStatus SetTilingKey(uint64_t key) { return set(result_->key, key); }
    ge::graphStatus SetScheduleMode(uint32_t mode) { return set(result_->scheduleMode, mode); }
    ge::graphStatus SetLocalMemorySize(uint32_t bytes) { return set(result_->localMemory, bytes); }
    ge::graphStatus SetDynUBufSize(uint32_t bytes) { return SetLocalMemorySize(bytes); }
    ge::graphStatus SetNeedAtomic(bool) { return ge::GRAPH_SUCCESS; } // outputs with an InitValue are always filled
    uint32_t GetBlockDim() const { return result_->blocks; }
    uint32_t GetSimdNumBlocks() const { return result_->blocks; }
    uint64_t GetTilingKey() const { return result_->key; }
    uint32_t GetScheduleMode() const { return result_->scheduleMode; }
    uint32_t GetLocalMemorySize() const { return result_->localMemory; }
    size_t GetWorkspaceNum() const { return result_->workspaceCount; }
    TilingData* GetRawTilingData() { return &result_->data; }

    size_t* GetWorkspaceSizes(size_t count)
    {
        if (count > std::size(result_->workspaces)) {
            return nullptr;
        }
        result_->workspaceCount = count;
        return result_->workspaces;
    }

    template <typename T>
    T* GetTilingData()
    {
        if (sizeof(T) > TilingData::CAPACITY) {
            return nullptr;
        }
        result_->data.SetDataSize(sizeof(T));
        return static_cast<T*>(result_->data.GetData());
    }

private:
    static Shapes shapeOf(const Tensor* tensor) { return tensor ? &tensor->GetShape() : nullptr; }

    template <typename T>
    static ge::graphStatus set(T& field, T value)
    {
        field = value;
        return ge::GRAPH_SUCCESS;
    }

    const void* info_;
    npuemu::TilingResult* result_;
};

} // namespace gert
