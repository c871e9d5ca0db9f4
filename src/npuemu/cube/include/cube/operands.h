// The cube unit's data types and sizes, and how a call hands its tensors to the runtime library.
#pragma once

#include "ascendc/tensors.h"
#include "npuemu/cube.h"

namespace AscendC {

constexpr int32_t BLOCK_CUBE = npuemu::cube::FRACTAL_ROWS;
constexpr int32_t CUBE_MAX_SIZE = BLOCK_CUBE * BLOCK_CUBE;
constexpr int32_t BYTE_PER_FRACTAL = npuemu::cube::FRACTAL_BYTES;
constexpr int32_t DEFAULT_C0_SIZE = npuemu::BLOCK_BYTES;
constexpr uint32_t TOTAL_L1_SIZE = (512 << 10) - (npuemu::IS_ARCH22 ? 256 : 0);
constexpr uint32_t TOTAL_L0A_SIZE = 64 << 10;
constexpr uint32_t TOTAL_L0B_SIZE = 64 << 10;
constexpr uint32_t TOTAL_L0C_SIZE = (npuemu::IS_ARCH22 ? 128 : 256) << 10;

template <typename T>
struct SizeOfBits {
    static constexpr uint32_t value = npuemu::ELEMENT_BITS<T>;
};

} // namespace AscendC

namespace npuemu::cube {

template <typename T>
constexpr Type TYPE = std::is_same_v<T, Int4>         ? Type::I4
                      : std::is_same_v<T, int8_t>     ? Type::I8
                      : std::is_same_v<T, uint8_t>    ? Type::U8
                      : std::is_same_v<T, int32_t>    ? Type::I32
                      : std::is_same_v<T, half>       ? Type::F16
                      : std::is_same_v<T, bfloat16_t> ? Type::BF16
                      : std::is_same_v<T, float>      ? Type::F32
                                                      : Type::OTHER;

template <typename T>
Operand operand(const AscendC::LocalTensor<T>& tensor)
{
    return {TYPE<T>, ELEMENT_BITS<T>, false, nullptr, tensor.view().buffer, tensor.view().offset};
}

template <typename T>
Operand operand(const AscendC::GlobalTensor<T>& tensor)
{
    return {TYPE<T>, ELEMENT_BITS<T>, true, (uint8_t*)tensor.GetPhyAddr()};
}

// Starts a call of the cube unit's. False on a vector core, where it does nothing.
inline bool enterCube(const char* api, Site site)
{
    enter(api, site);
    return ON_CUBE;
}

inline void requireArch35()
{
    if (IS_ARCH22) {
        fail("arch", "does not exist in this form on %s", ARCH_NAME);
    }
}

} // namespace npuemu::cube
