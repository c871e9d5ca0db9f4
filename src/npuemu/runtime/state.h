// State shared by the runtime library's own files.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "npuemu/cores.h"
#include "npuemu/local.h"
#include "npuemu/runtime.h"

namespace npuemu {

namespace races {
class Check;
}

namespace cube {
struct Registers;
}

struct Flag {
    int pending = 0; // SetFlag calls less WaitFlag calls
    Site site;
};

// For each core of a launch, by its number: the count of its cross-core flags that are known to have been set.
using CoreClock = std::vector<uint32_t>;

// What runs on one core.
struct Block : Core {
    int64_t number = 0; // among all the cores of the launch
    CoreClock seen;
    uint32_t flagsSet = 0;
    std::shared_ptr<races::Check> races; // of a vector core, unless it is turned off
    std::shared_ptr<cube::Registers> cubeRegisters;
    std::deque<Buffer> buffers;
    std::map<std::pair<int, int>, Flag> flags;
    uint64_t globalAccesses = 0;
};

// Where a message points. A negative block means none in particular.
struct Origin {
    const char* kernel;
    Site launch;
    int64_t block;
    Site site;
    const char* kind = ""; // "cube " or "vector ", where a kernel has both
};

struct Running {
    const LaunchRequest* request = nullptr;
    const Chip* chip = nullptr;
    Block* block = nullptr;
    uint64_t epoch = 0; // changes at each launch and each barrier; writes within one epoch are unordered
    KernelType type;
};

// One device: launches and memory calls from several host threads take turns.
extern std::recursive_mutex deviceMutex;
extern Running running;

enum class Severity { WARNING, SUSPECT, ERROR };

std::string format(const char* pattern, ...) __attribute__((format(printf, 1, 2)));
std::string place(Site site);
Origin currentOrigin();
void report(Severity severity, const char* check, const Origin& origin, const std::string& text);
void reportOnHost(Severity severity, const char* check, const std::string& text);
[[noreturn]] void stop(const std::string& message);

// Whether a pointer is one of the kinds that address UB on a card, but not here.
bool isForeignLocalAddress(const void* address);

// Now and then lets the other blocks run, since this one may be polling GM for their results.
void countGlobalAccess();

// Lets the other cores run until `done` holds. If it never can, the launch fails with the words of `stuck`.
void waitUntil(const std::function<bool()>& done, const std::function<std::string()>& stuck);

void resetCrossCoreFlags();

// Whether the running core has waited, however indirectly, for a flag that another set after its first `flagsSet`.
bool followsFlagOf(int64_t coreNumber, uint32_t flagsSet);

// How a message qualifies "block".
const char* kindOf(const Core& core);

void poison(uint8_t* data, size_t bytes);
void noteArguments(const LaunchRequest& request);
void checkArgumentEdges(const LaunchRequest& request);
size_t digestOfArguments(const LaunchRequest& request);
void checkLeftovers(Block& block);

// Bytes of device memory that two cores wrote at once, with different values.
struct Overlap {
    const uint8_t* begin;
    const uint8_t* end;
    uint64_t epoch;
    Origin origin;
    std::string text;
};

void noteOverlap(const Overlap& overlap);
void checkOverlapsRead(const uint8_t* begin, size_t bytes);
void replaceOverlaps(const uint8_t* begin, size_t bytes);
void reportOverlaps();
void forgetOverlaps();

// Names a range of device memory in a message.
std::string describeGlobal(const void* address, int64_t bytes);

// Bytes from `address` to the end of its allocation; negative when it is not device memory.
int64_t globalRoom(const void* address);

} // namespace npuemu
