// One call of an op: gathers its operands, runs its tiling and launches its kernel.
#include <cstdio>
#include <numeric>

#include <dlfcn.h>

#include "framework.h"
#include "npuemu/memory.h"

namespace {

constexpr size_t RESERVED_WORKSPACE = 16 << 20; // CANN's own, before the op's
constexpr uint32_t MOST_BLOCKS = 65535;
constexpr size_t SHAPE_WORDS = 9; // in which a kernel reports an output's rank and dimensions

void requirePresent(aclOpExecutor& call, const char* name, const void* given, int flags)
{
    if (given == nullptr && (flags & NPUEMU_OPTIONAL) == 0) {
        call.refuse(ACLNN_ERR_PARAM_NULLPTR, std::string(name) + " is null");
    }
}

void addArgument(aclOpExecutor& call, npuemu::Argument argument, const std::vector<const aclTensor*>& tensors)
{
    npuemu::Operands& operands = argument.flags & NPUEMU_OUTPUT ? call.node.outputs : call.node.inputs;
    for (const aclTensor* tensor : tensors) {
        requirePresent(call, argument.name.c_str(), tensor, argument.isList ? 0 : argument.flags);
        if (tensor == nullptr) {
            continue;
        }
        if (!tensor->contiguous) {
            npuemu::unsupportedOnHost(("a tensor that is not contiguous (" + argument.name + ")").c_str());
        }
        const void* values = argument.flags & NPUEMU_HOST_READS ? tensor->address : nullptr;
        operands.tensors.emplace_back(tensor->shape, tensor->type, tensor->format, values);
        argument.tensors.push_back(&call.owned.emplace_back(*tensor));
    }
    operands.groups.push_back({operands.tensors.size() - argument.tensors.size(), argument.tensors.size()});
    call.arguments.push_back(argument);
}

// A list as ListTensorDesc reads it: the offset of the addresses, each tensor's rank, place and dimensions, and the
// addresses. The first tensor has the list's length where the others have their place.
uint8_t* uploadList(aclOpExecutor& call, const std::vector<aclTensor*>& tensors)
{
    std::vector<uint64_t> words = {0};
    for (size_t index = 0; index < tensors.size(); ++index) {
        const gert::Shape& shape = tensors[index]->shape;
        words.push_back(shape.GetDimNum() | (index == 0 ? tensors.size() : index) << 32);
        words.insert(words.end(), &shape[0], &shape[0] + shape.GetDimNum());
    }
    words[0] = words.size() * sizeof(uint64_t);
    for (const aclTensor* tensor : tensors) {
        words.push_back(reinterpret_cast<uint64_t>(tensor->address));
    }
    return call.upload(words.data(), words.size() * sizeof(uint64_t), words.size() * sizeof(uint64_t));
}

size_t workspaceBytesOf(const aclOpExecutor& call)
{
    return std::accumulate(call.tiling.workspaces, call.tiling.workspaces + call.tiling.workspaceCount, size_t{0});
}

aclnnStatus tilingFault(const std::string& line, const std::string& problem)
{
    fprintf(stderr, "%s: error: %s [tiling]\n", line.c_str(), problem.c_str());
    return ACLNN_ERR_INNER_TILING_ERROR;
}

ge::graphStatus runTiling(aclOpExecutor& call, npuemu::HostFunctions& functions, bool isTrial = false)
{
    const std::string subject = "the tiling of " + call.node.type;
    if (functions.parse != nullptr && functions.compileInfo == nullptr) {
        // Generated aclnn calls never parse, so a failure here is for the tiling to notice.
        functions.compileInfo = functions.newCompileInfo();
        gert::TilingParseContext context(call.node, functions.compileInfo);
        npuemu::guarded(subject, [&] { return functions.parse(&context); });
    }
    gert::TilingContext context(call.node, functions.compileInfo, call.tiling);
    return npuemu::guarded(subject, [&] { return functions.tile(&context); }, isTrial);
}

// Inputs, outputs, the shapes that the kernel reports, workspace and tiling data.
std::vector<uint8_t*> kernelArguments(aclOpExecutor& call, uint8_t* workspace)
{
    std::vector<uint8_t*> addresses;
    size_t reportedShapes = 0;
    for (const npuemu::Argument& argument : call.arguments) {
        for (const aclTensor* tensor : argument.tensors) {
            if (argument.flags & NPUEMU_ZEROED) {
                aclrtMemset(tensor->address, tensor->bytes(), 0, tensor->bytes());
            }
        }
        reportedShapes += (argument.flags & NPUEMU_KERNEL_SHAPES) != 0;
        addresses.push_back(argument.tensors.empty() ? nullptr
                            : argument.isList        ? uploadList(call, argument.tensors)
                                                     : argument.tensors[0]->address);
    }
    if (reportedShapes > 0) {
        addresses.push_back(call.upload(nullptr, 0, reportedShapes * SHAPE_WORDS * sizeof(uint64_t)));
    }
    // An op that asked for no room of its own gets an empty allocation, so that any use of it is caught.
    const bool hasOwn = workspaceBytesOf(call) > RESERVED_WORKSPACE;
    addresses.push_back(hasOwn ? workspace + RESERVED_WORKSPACE : call.upload(nullptr, 0, 0));
    const gert::TilingData& data = call.tiling.data;
    addresses.push_back(call.upload(data.GetData(), std::min(data.GetDataSize(), data.CAPACITY), data.CAPACITY));
    return addresses;
}

} // namespace

aclOpExecutor::~aclOpExecutor() { std::for_each(memory.begin(), memory.end(), npuemu::freeGlobal); }

uint8_t* aclOpExecutor::upload(const void* values, size_t bytes, size_t room)
{
    void* address = memory.emplace_back(npuemu::allocateGlobal(room));
    if (bytes > 0) {
        aclrtMemcpy(address, room, values, bytes, ACL_MEMCPY_HOST_TO_DEVICE);
    }
    return static_cast<uint8_t*>(address);
}

aclnnStatus aclOpExecutor::refuse(aclnnStatus reason, const std::string& problem)
{
    fprintf(stderr, "npuemu: aclnn%s returns %d: %s\n", node.type.c_str(), reason, problem.c_str());
    return status = status == ACLNN_SUCCESS ? reason : status;
}

bool aclOpExecutor::hasOnlyEmptyOutputs() const
{
    const std::vector<gert::Tensor>& outputs = node.outputs.tensors;
    const auto isEmpty = [](const gert::Tensor& tensor) { return tensor.GetShapeSize() == 0; };
    return !outputs.empty() && std::all_of(outputs.begin(), outputs.end(), isEmpty);
}

aclOpExecutor* npuemuOpBegin(const char* type)
{
    auto* call = new aclOpExecutor;
    call->node.type = type;
    return call;
}

void npuemuOpTensor(aclOpExecutor* call, const char* name, const aclTensor* tensor, int flags)
{
    addArgument(*call, {name, flags, false, {}}, {tensor});
}

void npuemuOpTensorList(aclOpExecutor* call, const char* name, const aclTensorList* list, int flags)
{
    requirePresent(*call, name, list, flags);
    addArgument(*call, {name, flags, true, {}}, list != nullptr ? list->tensors : aclTensorList().tensors);
}

void npuemuOpValues(aclOpExecutor* call, const char* name, const void* array, int type, int flags)
{
    const auto* values = static_cast<const npuemu::Array*>(array);
    if (values == nullptr) {
        return npuemuOpTensor(call, name, nullptr, flags);
    }
    aclTensor tensor{{static_cast<int64_t>(values->count)}, static_cast<ge::DataType>(type), ge::FORMAT_ND, {}, true};
    std::vector<uint8_t> narrowed;
    for (size_t index = 0; index < values->count; ++index) { // an integer's low bytes come first
        const auto first = values->bytes.begin() + index * values->bytes.size() / values->count;
        narrowed.insert(narrowed.end(), first, first + ge::GetSizeByDataType(tensor.type));
    }
    tensor.address = call->upload(narrowed.data(), narrowed.size(), (narrowed.size() + 31) / 32 * 32);
    npuemuOpTensor(call, name, &tensor, flags | NPUEMU_HOST_READS);
}

void npuemuOpAttribute(aclOpExecutor* call, const void* value, size_t bytes)
{
    // Ops read an attribute as whichever type they please, so a short one is padded.
    auto& stored = call->node.attributes.values.emplace_back(std::max(bytes, sizeof(int64_t)));
    memcpy(stored.data(), value, bytes);
}

void npuemuOpTextAttribute(aclOpExecutor* call, const char* name, const char* text, int flags)
{
    requirePresent(*call, name, text, flags);
    npuemuOpAttribute(call, text != nullptr ? text : "", text != nullptr ? strlen(text) + 1 : 1);
}

void npuemuOpListAttribute(aclOpExecutor* call, const char* name, const void* array, int flags)
{
    requirePresent(*call, name, array, flags);
    const npuemu::Array values = array != nullptr ? *static_cast<const npuemu::Array*>(array) : npuemu::Array{};
    auto& stored = call->node.attributes.values.emplace_back(sizeof(gert::ContinuousVector) + values.bytes.size());
    auto* list = reinterpret_cast<gert::ContinuousVector*>(stored.data());
    list->Init(values.count);
    list->SetSize(values.count);
    std::copy(values.bytes.begin(), values.bytes.end(), static_cast<uint8_t*>(list->MutableData()));
}

aclnnStatus npuemuOpTile(aclOpExecutor* call, uint64_t* key, uint64_t* workspaceBytes)
{
    if (call->status != ACLNN_SUCCESS) {
        return call->status;
    }
    npuemu::HostFunctions& functions = npuemu::hostFunctions(call->node.type.c_str());
    const std::string subject = "the tiling of " + call->node.type;
    if (functions.tile == nullptr) {
        return tilingFault("npuemu", "nothing registers " + subject);
    }
    const ge::graphStatus status = runTiling(*call, functions);
    const npuemu::TilingResult& result = call->tiling;
    const auto start = [&] { return npuemu::lineOf(reinterpret_cast<void*>(functions.tile)); };
    if (status != ge::GRAPH_SUCCESS) {
        return tilingFault(start(), subject + " returns a failure");
    }
    if ((result.blocks < 1 || result.blocks > MOST_BLOCKS) && !call->hasOnlyEmptyOutputs()) {
        const npuemu::Site site = result.blocksSite;
        return tilingFault(site.file == nullptr ? start() : site.file + (":" + std::to_string(site.line)),
                           subject + " asks for " + std::to_string(result.blocks) + " blocks, outside 1 to 65535");
    }
    *key = result.key;
    *workspaceBytes = workspaceBytesOf(*call);
    return ACLNN_SUCCESS;
}

int64_t npuemuOpTryTiling(aclOpExecutor* call, uint64_t* key, uint32_t* blocks, uint64_t* workspaceBytes, void* data,
                          size_t room)
{
    const std::unique_ptr<aclOpExecutor> finished(call);
    npuemu::HostFunctions& functions = npuemu::hostFunctions(call->node.type.c_str());
    if (call->status != ACLNN_SUCCESS || functions.tile == nullptr ||
        runTiling(*call, functions, /* isTrial */ true) != ge::GRAPH_SUCCESS) {
        return -1;
    }
    *key = call->tiling.key;
    *blocks = call->tiling.blocks;
    *workspaceBytes = workspaceBytesOf(*call);
    const size_t bytes = std::min(room, call->tiling.data.GetDataSize());
    memcpy(data, call->tiling.data.GetData(), bytes);
    return bytes;
}

const char* npuemuOpInferShapes(aclOpExecutor* call)
{
    const std::unique_ptr<aclOpExecutor> finished(call);
    const auto infer = npuemu::hostFunctions(call->node.type.c_str()).inferShape;
    gert::InferShapeContext context(call->node);
    if (call->status != ACLNN_SUCCESS || infer == nullptr || infer(&context) != ge::GRAPH_SUCCESS) {
        return "null";
    }
    static std::string shapes;
    shapes = "[";
    for (size_t index = 0; index < call->node.GetOutputsNum(); ++index) {
        shapes += (index == 0 ? "" : ", ") + npuemu::text(*context.GetOutputShape(index));
    }
    return (shapes += "]").c_str();
}

void npuemuOpUseKernel(aclOpExecutor* call, const char* library)
{
    void* loaded = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    if (loaded == nullptr) {
        npuemu::stopHost(std::string("npuemu: error: cannot load a kernel: ") + dlerror());
    }
    call->kernel = reinterpret_cast<decltype(call->kernel)>(dlsym(loaded, "npuemuKernelEntry"));
}

aclnnStatus npuemuOpLaunch(aclOpExecutor* call, void* workspace, uint64_t workspaceBytes)
{
    if (call == nullptr) {
        return ACLNN_ERR_PARAM_NULLPTR;
    }
    const std::unique_ptr<aclOpExecutor> finished(call->repeatable ? nullptr : call);
    if (const size_t needed = workspaceBytesOf(*call); needed > (workspace != nullptr ? workspaceBytes : 0)) {
        return call->refuse(ACLNN_ERR_PARAM_INVALID, "it needs a workspace of " + std::to_string(needed) + " bytes");
    }
    if (!call->hasOnlyEmptyOutputs()) {
        auto* reserved = static_cast<uint8_t*>(workspace);
        call->kernel(kernelArguments(*call, reserved).data(), reserved, call->tiling.blocks);
    }
    return ACLNN_SUCCESS;
}
