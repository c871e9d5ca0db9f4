// One call of a registered op, step by step. Generated aclnn functions use this, as does cann_ops/launch.py.
// Give the inputs, outputs and attributes in the order of their declarations. The first error is kept for the end.
#pragma once

#include "aclnn/acl_meta.h"

extern "C" {

enum {
    NPUEMU_OPTIONAL = 1,
    NPUEMU_OUTPUT = 2,
    NPUEMU_HOST_READS = 4,    // tiling may read the values
    NPUEMU_ZEROED = 8,        // before the launch
    NPUEMU_KERNEL_SHAPES = 16 // the kernel reports this output's shape
};

aclOpExecutor* npuemuOpBegin(const char* type);
void npuemuOpTensor(aclOpExecutor* call, const char* name, const aclTensor* tensor, int flags);
void npuemuOpTensorList(aclOpExecutor* call, const char* name, const aclTensorList* list, int flags);
// An input given as an aclIntArray, aclFloatArray or aclBoolArray, and declared as `type`.
void npuemuOpValues(aclOpExecutor* call, const char* name, const void* array, int type, int flags);
void npuemuOpAttribute(aclOpExecutor* call, const void* value, size_t bytes);
void npuemuOpTextAttribute(aclOpExecutor* call, const char* name, const char* text, int flags);
void npuemuOpListAttribute(aclOpExecutor* call, const char* name, const void* array, int flags);

// Runs the op's tiling, which must have been loaded.
aclnnStatus npuemuOpTile(aclOpExecutor* call, uint64_t* key, uint64_t* workspaceBytes);
// Instead runs it only to see what it chooses, and ends the call. Returns how many bytes of tiling data it copied to
// `data`, or -1 if it refuses the operands.
int64_t npuemuOpTryTiling(aclOpExecutor* call, uint64_t* key, uint32_t* blocks, uint64_t* workspaceBytes, void* data,
                          size_t room);
// Or runs its InferShape, and ends the call. Returns the outputs' shapes in JSON, which is null if it refuses the inputs.
const char* npuemuOpInferShapes(aclOpExecutor* call);
void npuemuOpUseKernel(aclOpExecutor* call, const char* library);

// aclnn's first phase: loads the tiling and finds the kernel in the package that holds `function`.
aclnnStatus npuemuOpPrepare(aclOpExecutor* call, const void* function, uint64_t* workspaceBytes,
                            aclOpExecutor** executor);
aclnnStatus npuemuOpLaunch(aclOpExecutor* call, void* workspace, uint64_t workspaceBytes);

// JSON: every op and tiling class that the loaded libraries have registered.
const char* npuemuDescribeOps();
}
