// The chip, as a tiling context describes it. PlatformAscendC is the usual way to read it.
#pragma once

#include <string>

#ifndef DT_FLOAT // in a kernel the data types are macros
#include "graph/types.h"
#endif
#include "platform/platform_ascendc.h"

namespace fe {

enum class LocalMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, RESERVED };

class PlatFormInfos {
public:
    static PlatFormInfos& current();

    uint32_t GetCoreNum() { return platform().GetCoreNum(); }

    uint32_t GetCoreNumByType(const std::string& type)
    {
        return type == "VectorCore" ? platform().GetCoreNumAiv() : platform().GetCoreNumAic();
    }

    void GetLocalMemSize(LocalMemType type, uint64_t& bytes)
    {
        platform().GetCoreMemSize(static_cast<platform_ascendc::CoreMemType>(type), bytes);
    }

    // An entry of CANN's platform files. The emulator knows those that name the chip.
    bool GetPlatformRes(const std::string& section, const std::string& key, std::string& value);

    bool GetPlatformResWithLock(const std::string& section, const std::string& key, std::string& value)
    {
        return GetPlatformRes(section, key, value);
    }

private:
    platform_ascendc::PlatformAscendC platform() { return platform_ascendc::PlatformAscendC(this); }
};

} // namespace fe
