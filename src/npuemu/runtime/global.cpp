// Device memory: which allocations exist, and who last wrote each byte of them.
#include <algorithm>
#include <cstring>

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "npuemu/glance.h"
#include "npuemu/memory.h"
#include "races/check.h"
#include "state.h"

namespace npuemu {
namespace {

// Repeated, these two bytes are a NaN as fp16, bf16, fp32 and fp64, and an unlikely integer.
constexpr uint8_t POISON[2] = {0xF5, 0xFF};
constexpr int64_t PAGE_BYTES = 4096;
constexpr int64_t EDGE_BYTES = 64; // watched on each side, for writes through bare pointers
constexpr int64_t LEAST_MARGIN = 1 << 20;
constexpr int64_t GLANCE_BYTES = 256; // an access of this size moves data, where a smaller one may fetch a setting
constexpr uint64_t GLANCE_ACCESSES = 64;

struct Write {
    int64_t end;
    uint64_t epoch; // 0 for the host
    int64_t block;
    bool atomic;
    Site site;
    const char* kind = "";
    int64_t coreNumber = 0;
    uint32_t flagsSet = 0; // by that core, before the write
    bool undefined = false; // computed from memory that nothing wrote
};

// Untouched address space lies on both sides, so that a stray access is never taken for a neighbour's.
struct Allocation {
    uint8_t* data;
    int64_t bytes;     // as on a card, rounded up to whole blocks
    int64_t requested;
    int64_t margin;
    std::map<int64_t, Write> writes; // disjoint ranges, by their start
    const char* kernel = nullptr;    // the last one that was given this memory
    Site launch;
    size_t argument = 0;

    size_t mappedBytes() const { return bytes + 2 * margin; }
};

// Never destroyed: tensors may be freed after this library's destructors have run.
std::map<const uint8_t*, Allocation>& allocations = *new std::map<const uint8_t*, Allocation>;

Allocation* nearest(const void* address)
{
    auto after = allocations.upper_bound(static_cast<const uint8_t*>(address));
    if (after == allocations.begin()) {
        return nullptr;
    }
    auto& [start, allocation] = *std::prev(after);
    return address < start + allocation.mappedBytes() ? &allocation : nullptr;
}

int64_t offsetIn(const Allocation& allocation, const void* address)
{
    return static_cast<const uint8_t*>(address) - allocation.data;
}

bool isPoison(const Allocation& allocation, int64_t begin, int64_t end)
{
    for (int64_t offset = begin; offset < end; ++offset) {
        if (allocation.data[offset] != POISON[offset & 1]) {
            return false;
        }
    }
    return true;
}

std::string describe(const Allocation& allocation)
{
    const std::string size = format("an allocation of %ld bytes", allocation.requested) +
                             (allocation.bytes == allocation.requested ? "" : format(" padded to %ld", allocation.bytes));
    return allocation.argument == 0 ? size : format("argument %zu, ", allocation.argument) + size;
}

std::map<int64_t, Write>::iterator firstEndingAfter(Allocation& allocation, int64_t offset)
{
    auto found = allocation.writes.upper_bound(offset);
    return found != allocation.writes.begin() && std::prev(found)->second.end > offset ? std::prev(found) : found;
}

void record(Allocation& allocation, int64_t begin, const Write& write)
{
    auto& writes = allocation.writes;
    auto old = firstEndingAfter(allocation, begin);
    while (old != writes.end() && old->first < write.end) {
        if (old->second.end > write.end) {
            writes.emplace(write.end, old->second);
        }
        if (old->first < begin) {
            (old++)->second.end = begin;
        } else {
            old = writes.erase(old);
        }
    }
    Write* before = old == writes.begin() ? nullptr : &std::prev(old)->second;
    if (before != nullptr && before->end == begin && before->epoch == write.epoch && before->block == write.block &&
        before->coreNumber == write.coreNumber && before->flagsSet == write.flagsSet &&
        before->undefined == write.undefined && before->atomic == write.atomic &&
        before->site.line == write.site.line) {
        before->end = write.end;
    } else {
        writes.emplace_hint(old, begin, write);
    }
}

// Blocks run at once on a card, so the last writer is a matter of chance. That is harmless if they agree.
void checkOverlap(Allocation& allocation, int64_t begin, const Write& write, const uint8_t* values)
{
    for (auto old = firstEndingAfter(allocation, begin); old != allocation.writes.end() && old->first < write.end;
         ++old) {
        const Write& other = old->second;
        if (other.epoch != write.epoch || other.coreNumber == write.coreNumber || (other.atomic && write.atomic) ||
            followsFlagOf(other.coreNumber, other.flagsSet)) {
            continue;
        }
        const int64_t from = std::max(begin, old->first);
        const int64_t to = std::min(write.end, other.end);
        const bool agree = memcmp(allocation.data + from, values + (from - begin), to - from) == 0;
        const std::string text = format("%s writes bytes %ld to %ld of %s, which %sblock %ld also wrote at %s, with %s",
                                        core().api, from, to - 1, describe(allocation).c_str(), other.kind, other.block,
                                        place(other.site).c_str(), agree ? "the same values" : "other values");
        if (agree) {
            report(Severity::WARNING, "overlap", currentOrigin(), text);
        } else {
            noteOverlap({allocation.data + from, allocation.data + to, write.epoch, currentOrigin(), text});
        }
    }
}

Allocation& checked(const void* address, int64_t bytes, bool writes)
{
    countGlobalAccess();
    const char* verb = writes ? "writes" : "reads";
    Allocation* allocation = nearest(address);
    if (allocation == nullptr) {
        fail("gm-bounds", "%s %ld bytes at %p, which is not device memory: a host or freed pointer, a wild offset, or "
             "no SetGlobalBuffer", verb, bytes, address);
    }
    const int64_t begin = offsetIn(*allocation, address);
    const int64_t excess = begin + bytes - allocation->bytes;
    if (begin < 0 || excess > 0) {
        const bool inPadding = !writes && begin >= 0 && excess < BLOCK_BYTES;
        (inPadding ? suspect : fail)(inPadding ? "gm-overread" : "gm-bounds", "%s bytes %ld to %ld of %s", verb, begin,
                                     begin + bytes - 1, describe(*allocation).c_str());
    }
    if (writes && begin + bytes > allocation->requested) {
        warn("gm-padding", "writes bytes %ld to %ld of %s. In a slice of a tensor, that would overwrite what follows",
             begin, begin + bytes - 1, describe(*allocation).c_str());
    }
    if (bytes >= GLANCE_BYTES || running.block->globalAccesses >= GLANCE_ACCESSES) {
        endGlance();
    }
    return *allocation;
}

void checkRead(const void* address, size_t bytes, const void* into)
{
    checked(address, bytes, false);
    checkOverlapsRead(static_cast<const uint8_t*>(address), bytes);
    if (races::Check* check = running.block->races.get()) {
        check->noteGlobalRead(static_cast<const uint8_t*>(address), bytes, static_cast<const uint8_t*>(into));
    }
}

void reportUnwritten(const Allocation& allocation, int64_t begin, int64_t end, const Write* neighbour)
{
    if (allocation.kernel == nullptr) {
        return reportOnHost(Severity::SUSPECT, "unwritten",
                            format("output never written: the host reads bytes %ld to %ld of %s, which no kernel was "
                                   "given", begin, end - 1, describe(allocation).c_str()));
    }
    const bool byKernel = neighbour != nullptr && neighbour->epoch != 0;
    const Origin origin{allocation.kernel, allocation.launch, byKernel ? neighbour->block : -1,
                        byKernel ? neighbour->site : allocation.launch, byKernel ? neighbour->kind : ""};
    report(Severity::SUSPECT, "unwritten", origin,
           format("output never written: the host reads bytes %ld to %ld of %s%s", begin, end - 1,
                  describe(allocation).c_str(), byKernel ? "; this is the nearest write" : ""));
}

// Arithmetic and conversions keep the leading bits of a NaN, so these two stay the poison's through both.
bool comesFromPoison(const uint8_t* element, FloatFormat format)
{
    uint16_t leading;
    memcpy(&leading, element + (format == FloatFormat::SINGLE ? 2 : 0), sizeof leading);
    if (format == FloatFormat::HALF) {
        leading = __builtin_bit_cast(uint32_t, static_cast<float>(__builtin_bit_cast(Half, leading))) >> 16;
    }
    return (leading & 0x7FFF) == 0x7FF5 || (leading & 0x7FFF) == 0x7FFE;
}

void reportUndefined(const Allocation& allocation, int64_t begin, const Write& write)
{
    report(Severity::SUSPECT, "unwritten", {allocation.kernel, allocation.launch, write.block, write.site, write.kind},
           format("output computed from memory that nothing wrote: the host reads bytes %ld to %ld of %s, which were "
                  "written here", begin, write.end - 1, describe(allocation).c_str()));
}

// Visits the allocations that a launch is given, as pointers or as members of a struct, with the argument's position.
template <typename Visit>
void forEachArgument(const LaunchRequest& request, Visit visit)
{
    for (size_t index = 0; index < request.arguments; ++index) {
        if (Allocation* allocation = nearest(request.pointers[index])) {
            visit(*allocation, index + 1);
        }
        const Structure structure = request.structures == nullptr ? Structure{} : request.structures[index];
        for (size_t offset = 0; offset + sizeof(void*) <= structure.bytes; offset += sizeof(void*)) {
            const void* member;
            memcpy(&member, static_cast<const uint8_t*>(structure.data) + offset, sizeof member);
            if (Allocation* allocation = nearest(member)) {
                visit(*allocation, index + 1);
            }
        }
    }
}

// A kernel may read an argument through a bare pointer, which no later check sees. An address that is not mapped at all
// may be a mere number; if it is used, the kernel crashes.
void refuseHostPointer(const LaunchRequest& request, size_t index)
{
    const void* address = request.pointers[index];
    void* page = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) / getpagesize() * getpagesize());
    if (address == nullptr || nearest(address) != nullptr || msync(page, 1, MS_ASYNC) != 0) {
        return;
    }
    Dl_info image, runtime;
    const bool isStatic = dladdr(address, &image) != 0;
    if (isStatic && dladdr(POISON, &runtime) != 0 && image.dli_fbase == runtime.dli_fbase) {
        return; // one of ACL's handles
    }
    // A static variable may have been declared __gm__, which leaves no trace here.
    report(isStatic ? Severity::WARNING : Severity::ERROR, "gm-bounds", {request.kernel, request.site, -1, request.site},
           format("argument %zu points to the host's memory, which a card cannot read; pass a struct by value, or copy "
                  "it to memory from aclrtMalloc", index + 1));
}

} // namespace

void poison(uint8_t* data, size_t bytes)
{
    memcpy(data, POISON, std::min(bytes, sizeof POISON));
    for (size_t done = sizeof POISON; done < bytes; done *= 2) {
        memcpy(data + done, data, std::min(done, bytes - done));
    }
}

void* allocateGlobal(size_t bytes)
{
    Allocation allocation{};
    allocation.requested = bytes;
    allocation.bytes = (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
    allocation.margin = std::max(LEAST_MARGIN, allocation.bytes / PAGE_BYTES * PAGE_BYTES);
    void* area = mmap(nullptr, allocation.mappedBytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED) {
        return nullptr;
    }
    allocation.data = static_cast<uint8_t*>(area) + allocation.margin;
    poison(allocation.data - EDGE_BYTES, EDGE_BYTES + (isGlance() ? 0 : allocation.bytes));
    poison(allocation.data + allocation.bytes, EDGE_BYTES);
    const std::lock_guard lock(deviceMutex);
    allocations.emplace(static_cast<uint8_t*>(area), allocation);
    return allocation.data;
}

bool freeGlobal(void* address)
{
    const std::lock_guard lock(deviceMutex);
    Allocation* allocation = nearest(address);
    if (allocation == nullptr || allocation->data != address) {
        return false;
    }
    uint8_t* area = allocation->data - allocation->margin;
    munmap(area, allocation->mappedBytes());
    allocations.erase(area);
    return true;
}

int64_t globalRoom(const void* address)
{
    const std::lock_guard lock(deviceMutex);
    const Allocation* allocation = nearest(address);
    if (allocation == nullptr || address < allocation->data) {
        return -1;
    }
    return allocation->bytes - offsetIn(*allocation, address);
}

void noteHostWrite(const void* address, size_t bytes)
{
    const std::lock_guard lock(deviceMutex);
    if (Allocation* allocation = bytes == 0 ? nullptr : nearest(address)) {
        const int64_t begin = offsetIn(*allocation, address);
        record(*allocation, begin, {begin + static_cast<int64_t>(bytes), 0, -1, false, {}});
    }
}

void checkHostRead(const void* address, size_t bytes, bool onlyArguments)
{
    const std::lock_guard lock(deviceMutex);
    Allocation* allocation = nearest(address);
    if (allocation == nullptr || (onlyArguments && allocation->kernel == nullptr)) {
        return;
    }
    auto& writes = allocation->writes;
    int64_t begin = offsetIn(*allocation, address);
    const int64_t end = begin + bytes;
    for (auto next = firstEndingAfter(*allocation, begin); begin < end; begin = (next++)->second.end) {
        const int64_t gapEnd = next == writes.end() ? end : std::min(end, next->first);
        // Writes through bare pointers leave no record, so a gap counts only while it still holds the poison.
        if (begin < gapEnd && isPoison(*allocation, begin, gapEnd)) {
            const auto neighbour = next == writes.begin() ? next : std::prev(next);
            return reportUnwritten(*allocation, begin, gapEnd, writes.empty() ? nullptr : &neighbour->second);
        }
        if (next == writes.end()) {
            return;
        }
        if (next->first < end && next->second.undefined && allocation->kernel != nullptr) {
            return reportUndefined(*allocation, next->first, next->second);
        }
    }
}

void noteArguments(const LaunchRequest& request)
{
    for (size_t index = 0; index < request.arguments; ++index) {
        refuseHostPointer(request, index);
    }
    forEachArgument(request, [&](Allocation& allocation, size_t position) {
        allocation.kernel = request.kernel;
        allocation.launch = request.site;
        allocation.argument = position;
    });
}

void checkArgumentEdges(const LaunchRequest& request)
{
    forEachArgument(request, [&](const Allocation& allocation, size_t) {
        if (!isPoison(allocation, -EDGE_BYTES, 0) ||
            !isPoison(allocation, allocation.bytes, allocation.bytes + EDGE_BYTES)) {
            enter("a bare pointer", request.site);
            fail("gm-bounds", "wrote just outside %s", describe(allocation).c_str());
        }
    });
}

size_t digestOfArguments(const LaunchRequest& request)
{
    size_t digest = 0;
    forEachArgument(request, [&](const Allocation& allocation, size_t) {
        const std::string_view bytes(reinterpret_cast<const char*>(allocation.data), allocation.bytes);
        digest = 31 * digest + std::hash<std::string_view>()(bytes);
    });
    return digest;
}

void noteWrittenFloats(const void* address, size_t bytes, FloatFormat format)
{
    if (running.request->runOnCube == nullptr || format == FloatFormat::NONE || bytes == 0) {
        return;
    }
    Allocation& allocation = *nearest(address);
    const int64_t size = format == FloatFormat::SINGLE ? 4 : 2;
    const int64_t begin = offsetIn(allocation, address);
    for (int64_t offset = begin; offset + size <= begin + static_cast<int64_t>(bytes); offset += size) {
        if (comesFromPoison(allocation.data + offset, format)) {
            Write write = firstEndingAfter(allocation, offset)->second;
            write.end = offset + size;
            write.undefined = true;
            record(allocation, offset, write);
        }
    }
}

std::string describeGlobal(const void* address, int64_t bytes)
{
    const Allocation& allocation = *nearest(address);
    const int64_t begin = offsetIn(allocation, address);
    return format("bytes %ld to %ld of %s,", begin, begin + bytes - 1, describe(allocation).c_str());
}

void checkGlobal(const void* address, size_t bytes) { checkRead(address, bytes, nullptr); }

void readGlobal(void* to, const void* from, size_t bytes)
{
    if (bytes > 0) {
        checkRead(from, bytes, to);
        memcpy(to, from, bytes);
    }
}

void writeGlobal(void* to, const void* from, size_t bytes, bool atomic)
{
    if (bytes > 0) {
        Allocation& allocation = checked(to, bytes, true);
        const int64_t begin = offsetIn(allocation, to);
        const Block& writer = *running.block;
        const Write write{begin + static_cast<int64_t>(bytes), running.epoch, writer.block, atomic, writer.site,
                          kindOf(writer), writer.number, writer.flagsSet};
        (atomic ? checkOverlapsRead : replaceOverlaps)(static_cast<const uint8_t*>(to), bytes);
        checkOverlap(allocation, begin, write, static_cast<const uint8_t*>(from));
        if (races::Check* check = writer.races.get()) {
            check->noteGlobalWrite(static_cast<uint8_t*>(to), bytes, static_cast<const uint8_t*>(from), atomic);
        }
        record(allocation, begin, write);
        memmove(to, from, bytes);
    }
}

} // namespace npuemu
