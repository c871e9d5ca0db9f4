// The chips that can be emulated.
#include <cstdlib>
#include <cstring>

#include <strings.h>

#include "state.h"

namespace npuemu {
namespace {

// A name matches the first entry that it begins with. An architecture's usual chip is its last entry.
constexpr Chip CHIPS[] = {
    {"ascend910b3", "Ascend910B3", 2201, 40, 196352, 196608},
    {"ascend910b4", "Ascend910B4", 2201, 40, 196352, 196608},
    {"ascend910_93", "Ascend910_9391", 2201, 48, 196352, 196608},
    {"ascend910b", "Ascend910B1", 2201, 48, 196352, 196608},
    {"ascend910_95", "Ascend950PR", 3510, 64, 253952, 262144},
    {"ascend950", "Ascend950PR", 3510, 64, 253952, 262144},
};

int loadedArch = 3510;

// With NPUEMU_CORES, a chip has fewer vector cores, so that smaller inputs give each core several tiles.
std::vector<Chip> chipsWithChosenCores()
{
    std::vector<Chip> chips(std::begin(CHIPS), std::end(CHIPS));
    if (const char* given = getenv("NPUEMU_CORES"); given != nullptr && *given != '\0') {
        char* end;
        const long cores = strtol(given, &end, 10);
        if (*end != '\0' || cores < 2 || cores % 2 != 0) {
            stop(format("npuemu: error: NPUEMU_CORES is '%s'. Set it to an even number of vector cores.", given));
        }
        for (Chip& chip : chips) {
            chip.vectorCores = std::min<long>(chip.vectorCores, cores);
        }
    }
    return chips;
}

const Chip& namedChip(const char* soc)
{
    static const auto& chips = *new std::vector<Chip>(chipsWithChosenCores());
    for (const Chip& candidate : chips) {
        if (strncasecmp(soc, candidate.soc, strlen(candidate.soc)) == 0) {
            return candidate;
        }
    }
    stop(format("npuemu: error: the chip '%s' is not supported by the emulator. Set NPUEMU_SOC to ascend910b, "
                "ascend910_93 or ascend950.", soc));
}

} // namespace

bool noteLoadedArch(int arch)
{
    loadedArch = arch;
    return true;
}

const Chip& chip(int arch)
{
    const char* soc = getenv("NPUEMU_SOC");
    if (soc != nullptr && *soc != '\0') {
        return namedChip(soc);
    }
    return namedChip((arch != 0 ? arch : loadedArch) == 2201 ? "ascend910b" : "ascend950");
}

const char* memoryName(Memory memory)
{
    constexpr const char* NAMES[MEMORIES] = {"UB", "L1", "L0A", "L0B", "L0C", "the bias table", "the scale table"};
    return NAMES[static_cast<int>(memory)];
}

uint32_t memoryBytes(const Chip& chip, Memory memory)
{
    constexpr uint32_t ARCH22_KB[MEMORIES] = {0, 512, 64, 64, 128, 1, 7};
    constexpr uint32_t ARCH35_KB[MEMORIES] = {0, 512, 64, 64, 256, 4, 16};
    const uint32_t kilobytes = (chip.arch == 2201 ? ARCH22_KB : ARCH35_KB)[static_cast<int>(memory)];
    return memory == Memory::UB ? chip.ubPhysical : kilobytes << 10;
}

} // namespace npuemu

extern "C" const char* aclrtGetSocName() { return npuemu::chip(0).name; }
