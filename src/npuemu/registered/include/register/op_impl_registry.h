// IMPL_OP and its kin, which give an op its host functions.
#pragma once

#include "exe_graph/runtime/tiling_context.h"

namespace npuemu {

struct HostFunctions {
    ge::graphStatus (*tile)(gert::TilingContext*) = nullptr;
    ge::graphStatus (*inferShape)(gert::InferShapeContext*) = nullptr;
    ge::graphStatus (*parse)(gert::TilingParseContext*) = nullptr;
    void* (*newCompileInfo)() = nullptr;
    void* compileInfo = nullptr; // made and parsed at the first call
};

HostFunctions& hostFunctions(const char* type);

} // namespace npuemu

namespace gert {

enum TilingPlacement { TILING_ON_HOST, TILING_ON_AICPU };

class OpImplRegisterV2 {
public:
    using Self = OpImplRegisterV2&;
    using Indices = std::initializer_list<int32_t>;
    using TilingKernelFunc = ge::graphStatus (*)(TilingContext*);
    using InferShapeKernelFunc = ge::graphStatus (*)(InferShapeContext*);
    using InferDataTypeKernelFunc = ge::graphStatus (*)(InferDataTypeContext*);
    using InferShapeRangeKernelFunc = ge::graphStatus (*)(InferShapeRangeContext*);
    using TilingParseFunc = ge::graphStatus (*)(TilingParseContext*);
    using KernelFunc = ge::graphStatus (*)(KernelContext*);

    explicit OpImplRegisterV2(const char* type) : functions_(&npuemu::hostFunctions(type)) {}

    Self Tiling(TilingKernelFunc function, size_t /*mostBytes*/ = 0)
    {
        functions_->tile = function;
        return *this;
    }

    Self InferShape(InferShapeKernelFunc function)
    {
        functions_->inferShape = function;
        return *this;
    }

    template <typename CompileInfo>
    Self TilingParse(TilingParseFunc function)
    {
        functions_->parse = function;
        functions_->newCompileInfo = []() -> void* { return new CompileInfo(); };
        return *this;
    }

    template <typename CompileInfo>
    Self TilingParse(KernelFunc function)
    {
        return TilingParse<CompileInfo>(reinterpret_cast<TilingParseFunc>(function));
    }

    // These matter only to graphs, or to how CANN finds a binary.
    Self InferDataType(InferDataTypeKernelFunc) { return *this; }
    Self InferShapeRange(InferShapeRangeKernelFunc) { return *this; }
    Self InferOutDataTypeSameWithFirstInput() { return *this; }
    Self GenSimplifiedKey(ge::graphStatus (*)(TilingContext*, char*)) { return *this; }
    Self InputsDataDependency(Indices) { return *this; }
    Self TilingInputsDataDependency(Indices, std::initializer_list<TilingPlacement> = {}) { return *this; }
    Self OutputShapeDependOnCompute(Indices) { return *this; }
    Self HostInputs(Indices) { return *this; }
    Self NullableOutputs(Indices) { return *this; }
    template <typename... Default>
    Self PrivateAttr(const char* /*name*/, const Default&...)
    {
        return *this;
    }

private:
    npuemu::HostFunctions* functions_;
};

} // namespace gert

#define NPUEMU_JOIN(a, b) NPUEMU_JOIN_EXPANDED(a, b)
#define NPUEMU_JOIN_EXPANDED(a, b) a##b
#define IMPL_OP(Type) static gert::OpImplRegisterV2 NPUEMU_JOIN(npuemuImpl, __COUNTER__) = gert::OpImplRegisterV2(#Type)
#define IMPL_OP_OPTILING(Type) IMPL_OP(Type)
#define IMPL_OP_INFERSHAPE(Type) IMPL_OP(Type)
#define DEVICE_IMPL_OP_OPTILING(Type) IMPL_OP(Type) // tiling that a graph may run on the card's CPU
