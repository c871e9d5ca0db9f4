// What the framework library's own files share.
#pragma once

#include "npuemu/op_call.h"
#include "register/op_def_registry.h"

namespace npuemu {

struct Array {
    std::vector<uint8_t> bytes;
    size_t count;
};

// One argument of the kernel.
struct Argument {
    std::string name;
    int flags;
    bool isList;
    std::vector<aclTensor*> tensors; // the caller's, or those in aclOpExecutor::owned
};

} // namespace npuemu

struct aclIntArray : npuemu::Array {};
struct aclFloatArray : npuemu::Array {};
struct aclBoolArray : npuemu::Array {};

struct aclTensor {
    gert::Shape shape;
    ge::DataType type;
    ge::Format format;
    uint8_t* address; // of the first element
    bool contiguous;

    size_t bytes() const { return ge::GetSizeInBytes(shape.GetShapeSize(), type); }
};

struct aclTensorList {
    std::vector<const aclTensor*> tensors;
};

struct aclOpExecutor {
    ~aclOpExecutor();

    // Device memory that lasts as long as the call, starting with these bytes.
    uint8_t* upload(const void* values, size_t bytes, size_t room);
    // Prints the problem, and keeps the status if it is the first.
    aclnnStatus refuse(aclnnStatus status, const std::string& problem);
    bool hasOnlyEmptyOutputs() const;

    gert::ComputeNodeInfo node;
    std::vector<npuemu::Argument> arguments;
    std::deque<aclTensor> owned; // copies, since the caller may destroy its tensors between the phases
    std::vector<void*> memory;
    npuemu::TilingResult tiling;
    void (*kernel)(uint8_t** arguments, uint8_t* reservedWorkspace, uint32_t blocks) = nullptr;
    aclnnStatus status = ACLNN_SUCCESS;
    bool repeatable = false;
};

namespace npuemu {

// Prints the message and ends the program, as a failed check in a kernel does.
[[noreturn]] void stopHost(const std::string& message);

// The source line of an address in an op's library, or of the innermost frame of the op's that is running.
std::string lineOf(const void* code);
std::string runningLine();

// Calls one of an op's host functions. A crash or an exception in it ends the program, naming the line
// unless the call is only a trial: to find the line takes as long as many trials do.
ge::graphStatus guarded(const std::string& what, const std::function<ge::graphStatus()>& function,
                        bool isTrial = false);

std::string text(const gert::Shape& shape);

} // namespace npuemu
