// What CANN's build puts before a registered op's kernel: the tiling macros, and the function that launches it.
#pragma once

#include <cstdlib>
#include <utility>

#include "npuemu/kernel_api.h"
#include "npuemu/kernel_types.h"

// While registered/kernels.py looks for these in the preprocessed source, they stay unexpanded.
#ifndef NPUEMU_SCANNING

#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key))
#define KERNEL_TASK_TYPE(key, type)                                                                                    \
    if (TILING_KEY_IS(key))                                                                                            \
    npuemu::declareKernelType(type, npuemu::TypeSource::TILING_KEY)
#define REGISTER_TILING_DEFAULT(...)
#define REGISTER_TILING_FOR_TILINGKEY(...)
#define REGISTER_NONE_TILING
#define ASCENDC_TPL_ARGS_DECL(...)
#define ASCENDC_TPL_SEL(...)

// Kernels pass these a pointer to bytes or to the struct, const or not.
#define __tiling_data_ptr__
#define GET_TILING_DATA(name, tiling) auto name = *(NPUEMU_TILING_STRUCT*)(tiling)
#define GET_TILING_DATA_WITH_STRUCT(Struct, name, tiling) Struct name = *(Struct*)(tiling);
#define GET_TILING_DATA_PTR_WITH_STRUCT(Struct, name, tiling) Struct* name = (Struct*)(tiling);
#define GET_TILING_DATA_MEMBER(Struct, member, name, tiling) auto name = ((Struct*)(tiling))->member;

namespace npuemu {

template <typename Launcher, size_t... index>
void launchWith(const Launcher& launcher, uint8_t** arguments, std::index_sequence<index...>)
{
    launcher(arguments[index]...);
}

} // namespace npuemu

// The last arguments are the kernel, with its template arguments. If `typed`, the key's selection gives its type.
#define NPUEMU_KERNEL_ENTRY(name, type, typed, count, ...)                                                             \
    extern "C" __attribute__((visibility("default"))) void npuemuKernelEntry(uint8_t** arguments, uint8_t* reserved,   \
                                                                             uint32_t blocks)                          \
    {                                                                                                                  \
        const auto kernel = [reserved](auto... addresses) {                                                            \
            if (typed) {                                                                                               \
                npuemu::declareKernelType(type, npuemu::TypeSource::TILING_KEY);                                       \
            }                                                                                                          \
            if (npuemu::core().group == 0 && getenv("NPUEMU_DROP_BLOCK") != nullptr) {                                 \
                return; /* a control: the test should notice */                                                        \
            }                                                                                                          \
            uint8_t* const given[] = {addresses...};                                                                   \
            npuemu::workspace = {reserved, given[count - 2]};                                                          \
            __VA_ARGS__(npuemu::UntypedPointer{addresses}...);                                                         \
        };                                                                                                             \
        npuemu::launchWith(npuemu::Launch(name, {}, kernel, blocks), arguments, std::make_index_sequence<count>());    \
    }

#endif
