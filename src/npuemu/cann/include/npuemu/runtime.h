// What the Ascend C headers need from the runtime library: launches, the running core, and diagnostics.
#pragma once

#include <cstddef>
#include <cstdint>

namespace npuemu {

#if defined(__aarch64__)
using Half = __fp16;
#else
using Half = _Float16;
#endif

#ifdef __NPU_ARCH__
constexpr int COMPILED_ARCH = __NPU_ARCH__;
#else
constexpr int COMPILED_ARCH = 0; // host code
#endif

#ifdef NPUEMU_NO_AUTO_SYNC
constexpr bool AUTOMATIC_SYNC = false; // --cce-auto-sync=off
#else
constexpr bool AUTOMATIC_SYNC = true;
#endif

constexpr uint32_t BLOCK_BYTES = 32;
constexpr uint32_t REPEAT_BYTES = 256;

// A place in the op's source. As a defaulted last parameter, it is the place of the call.
struct Site {
    struct Here {};
    Site(Here = {}, const char* file = __builtin_FILE(), int line = __builtin_LINE()) : file(file), line(line) {}

    const char* file;
    int line;
};

struct Chip {
    const char* soc;
    const char* name;
    int arch;
    uint32_t vectorCores;
    uint32_t ubReported; // what tiling code is told
    uint32_t ubPhysical;
};

// The chip that NPUEMU_SOC names, or else the usual one for `arch`; 0 stands for the architecture last loaded.
const Chip& chip(int arch);
bool noteLoadedArch(int arch);

enum class Atomic { NONE, ADD, MAX, MIN };

// Two loops around each copy between GM and UB. The strides are in bytes, from start to start.
struct CopyLoops {
    uint32_t loop1Size = 0, loop2Size = 0;
    uint64_t loop1SrcStride = 0, loop1DstStride = 0, loop2SrcStride = 0, loop2DstStride = 0;
};

constexpr uint64_t USUAL_CONTROL = 1ULL << 48 | 1ULL << 60; // floats overflow to infinity, and integers saturate

// The registers of the core that runs the current block.
struct Core {
    int64_t block = 0; // counts the cores of this one's kind
    int64_t blocks = 0;
    int64_t group = 0;    // the block of the launch, which in a mixed kernel is one cube core and its vector cores
    int64_t subBlock = 0; // which of the group's vector cores this is
    int64_t subBlocks = 1;
    bool isCube = false;
    bool keepsTurn = false; // while its SIMT threads run, since all cores share their built-in variables
    uint8_t* ub = nullptr;
    const char* api = "";
    Site site;
    uint64_t calls = 0;
    uint32_t mutexesTaken = 0; // a bit for each id
    uint64_t mask[2] = {~0ULL, ~0ULL};
    bool maskCounts = false;
    uint8_t compareMask[16] = {};
    Atomic atomic = Atomic::NONE;
    Site atomicSite;
    void (*combine)(Atomic, void* into, const void* values, size_t bytes) = nullptr; // knows the atomic data type
    uint64_t padValue = 0xFFF5FFF5FFF5FFF5; // NaN until SetPadValue
    void* pipe = nullptr;
    uint64_t squeezedBytes = 0;
    uint64_t storedBytes = 0; // of those squeezed
    uint16_t recordsMerged[4] = {}; // from each list, by the last MrgSort
    float dequantScale = 1;
    CopyLoops copyLoops[2] = {{1, 1}, {1, 1}}; // to GM, and from it
    uint64_t control = USUAL_CONTROL;
};

Core& core();

// Every API call starts here, so that a failure can name the call and its line.
inline Core& enter(const char* api, Site site)
{
    Core& current = core();
    current.api = api;
    current.site = site;
    ++current.calls;
    return current;
}

// Each message continues a sentence that begins with the name of the current call.
[[noreturn]] void fail(const char* check, const char* format, ...) __attribute__((format(printf, 2, 3)));
// A failure that a card survives, so NPUEMU_WARN may turn it into a warning.
void suspect(const char* check, const char* format, ...) __attribute__((format(printf, 2, 3)));
void warn(const char* check, const char* format, ...) __attribute__((format(printf, 2, 3)));
[[noreturn]] void unsupported(const char* what);
[[noreturn]] void unsupportedOnHost(const char* what);
[[noreturn]] void assertionFailed(Site site, const char* condition, const char* text);

inline void requireRange(const char* name, int64_t value, int64_t lowest, int64_t highest)
{
    if (value < lowest || value > highest) {
        fail("argument", "has %s = %ld, outside %ld to %ld", name, value, lowest, highest);
    }
}

// An argument that may hold pointers to GM among its members.
struct Structure {
    const void* data;
    size_t bytes;
};

struct LaunchRequest {
    const char* kernel;
    Site site;
    int arch;
    int64_t blocks;
    const void* const* pointers; // one for each argument; null where the argument is no pointer
    size_t arguments;
    void (*run)(void*);
    void* closure;
    void (*runOnCube)(void*) = nullptr;
    const Structure* structures = nullptr; // if given, one for each argument; empty where the argument is no struct
    bool automaticSync = AUTOMATIC_SYNC;
};

void launch(const LaunchRequest& request);

// Returns once every core of the launch has called it, or every vector core.
void waitForAllBlocks(bool vectorOnly = true);
void noteFlag(int event, int id, bool set);

// Checked access to GM from a kernel.
void readGlobal(void* to, const void* from, size_t bytes);
void writeGlobal(void* to, const void* from, size_t bytes, bool atomic = false);
void checkGlobal(const void* address, size_t bytes);

} // namespace npuemu
