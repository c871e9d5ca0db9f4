// Runs the cores of a launch one after another. Each has a stack of its own, so that it can wait for the others.
#include <algorithm>
#include <exception>
#include <memory>
#include <tuple>
#include <vector>

#include <sys/mman.h>
#include <ucontext.h>

#include "crash.h"
#include "npuemu/glance.h"
#include "races/check.h"
#include "state.h"

namespace npuemu {

std::recursive_mutex deviceMutex;
Running running;

namespace {

constexpr size_t STACK_BYTES = 4 << 20;
constexpr size_t GUARD_BYTES = 64 << 10;
constexpr size_t UB_ROOM = 512 << 10; // the largest UB, and slack for register loads that run past its end
constexpr size_t CUBE_MEMORY_ROOM = 512 << 10;
constexpr int64_t MOST_BLOCKS = 65535;
constexpr uint64_t ACCESSES_PER_TURN = 1 << 16;

// What one core's share of a launch runs on. Blocks that never wait all reuse one.
struct Fiber {
    enum class State { IDLE, READY, WAITING, ENDED };

    Fiber()
    {
        void* area = mmap(nullptr, GUARD_BYTES + STACK_BYTES + 2 * UB_ROOM + MEMORIES * CUBE_MEMORY_ROOM,
                          PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (area == MAP_FAILED) {
            throw std::bad_alloc();
        }
        mprotect(area, GUARD_BYTES, PROT_NONE);
        stack = static_cast<uint8_t*>(area) + GUARD_BYTES;
    }

    uint8_t* stack;
    ucontext_t context;
    Block block;
    State state = State::IDLE;
    std::exception_ptr failure;
    std::vector<Fiber*> group; // the cores of its block, any cube core first
    bool fresh;                // it has not run yet
    bool poisoned[MEMORIES];
    const std::function<bool()>* done;
    const std::function<std::string()>* stuck;
};

struct Barrier {
    int64_t arrived = 0;
    int64_t passed = 0;
};

std::vector<std::unique_ptr<Fiber>> fibers;
ucontext_t scheduler;
Fiber* active = nullptr;
TypeSource typeSource;
bool typeChanged;
bool glanceEnded;
Barrier vectorBarrier, fullBarrier;

// Never destroyed, and made on first use, since programs add to it before their other initialisers run.
auto& cubeCopies()
{
    static auto& copies = *new std::map<std::tuple<const void*, std::string, std::string>, KernelEntry>;
    return copies;
}

void runCore()
{
    try {
        const LaunchRequest& request = *running.request;
        (active->block.isCube ? request.runOnCube : request.run)(request.closure);
        checkLeftovers(active->block);
    } catch (...) {
        active->failure = std::current_exception();
    }
    active->state = Fiber::State::ENDED;
}

bool checksRaces()
{
    const char* setting = getenv("NPUEMU_RACES");
    return setting == nullptr || strcmp(setting, "off") != 0;
}

Fiber& startCore(int64_t group, int member)
{
    const auto idle = std::find_if(fibers.begin(), fibers.end(),
                                   [](const auto& fiber) { return fiber->state == Fiber::State::IDLE; });
    Fiber& fiber = idle != fibers.end() ? **idle : *fibers.emplace_back(std::make_unique<Fiber>());
    fiber.state = Fiber::State::READY;
    fiber.failure = nullptr;
    fiber.fresh = true;
    std::fill_n(fiber.poisoned, MEMORIES, false);
    const KernelType type = running.type;
    Block& block = fiber.block = Block();
    block.isCube = member < type.cubeCores;
    block.group = group;
    block.subBlocks = block.isCube ? 1 : type.vectorCores;
    block.subBlock = block.isCube ? 0 : member - type.cubeCores;
    block.block = group * block.subBlocks + block.subBlock;
    block.blocks = running.request->blocks;
    block.number = group * (type.cubeCores + type.vectorCores) + member;
    block.site = running.request->site;
    block.ub = fiber.stack + STACK_BYTES + UB_ROOM;
    poison(block.ub, running.chip->ubPhysical);
    if (!block.isCube && checksRaces()) {
        block.races = std::make_shared<races::Check>(block, *running.chip, running.request->automaticSync);
    }
    getcontext(&fiber.context);
    fiber.context.uc_stack = {fiber.stack, 0, STACK_BYTES};
    fiber.context.uc_link = &scheduler;
    makecontext(&fiber.context, runCore, 0);
    return fiber;
}

std::vector<Fiber*> startBlock(int64_t index)
{
    std::vector<Fiber*> group;
    for (int member = 0; member < running.type.cubeCores + running.type.vectorCores; ++member) {
        group.push_back(&startCore(index, member));
    }
    for (Fiber* fiber : group) {
        fiber->group = group;
    }
    return group;
}

// Frees a block's fibers once all have ended, since its cores reach into each other's memories.
bool releaseIfEnded(const std::vector<Fiber*>& group)
{
    if (!std::all_of(group.begin(), group.end(), [](Fiber* fiber) { return fiber->state == Fiber::State::ENDED; })) {
        return false;
    }
    for (Fiber* fiber : group) {
        fiber->state = Fiber::State::IDLE;
    }
    return true;
}

void abandonBlocks()
{
    running.block = nullptr;
    for (const auto& fiber : fibers) {
        fiber->state = Fiber::State::IDLE;
    }
}

// Runs a core until it ends, waits or has had its turn.
void resume(Fiber& fiber)
{
    active = &fiber;
    fiber.fresh = false;
    running.block = &fiber.block;
    swapcontext(&scheduler, &fiber.context);
    if (fiber.failure) {
        std::rethrow_exception(fiber.failure);
    }
    checkArgumentEdges(*running.request);
}

void suspend(Fiber::State state)
{
    active->state = state;
    swapcontext(&active->context, &scheduler);
}

int64_t mostBlocksAtOnce() { return running.chip->vectorCores / (running.type.cubeCores > 0 ? 2 : 1); }

void wake(std::deque<Fiber*>& waiting, std::deque<Fiber*>& ready)
{
    std::deque<Fiber*> still;
    for (Fiber* fiber : waiting) {
        ((*fiber->done)() ? ready : still).push_back(fiber);
    }
    waiting.swap(still);
}

// As on a card, no more blocks are under way than there are cores. A new type, or a glance's end, stops it.
void runBlocks(int64_t blocks)
{
    std::deque<Fiber*> ready, waiting;
    for (int64_t started = 0, ended = 0; ended < blocks && !typeChanged && !glanceEnded;) {
        if (ready.empty()) {
            wake(waiting, ready);
        }
        const bool newestCanGoOn = !ready.empty() && ready.front()->fresh;
        if (started < blocks && started - ended < mostBlocksAtOnce() && !newestCanGoOn) {
            const std::vector<Fiber*> group = startBlock(started++);
            ready.insert(ready.begin(), group.begin(), group.end());
        } else if (ready.empty()) {
            running.block = &waiting.front()->block;
            fail("sync", "waits for ever: %s", (*waiting.front()->stuck)().c_str());
        }
        Fiber* fiber = ready.front();
        ready.pop_front();
        resume(*fiber);
        if (fiber->state == Fiber::State::ENDED) {
            ended += releaseIfEnded(fiber->group);
        } else if (fiber->state == Fiber::State::WAITING) {
            waiting.push_back(fiber);
        } else {
            wake(waiting, ready); // it may be polling GM for one of them
            ready.push_back(fiber);
        }
    }
}

void checkRequest(const LaunchRequest& request, const Chip& target)
{
    const Origin origin{request.kernel, request.site, -1, request.site};
    if (request.arch != target.arch) {
        report(Severity::ERROR, "arch", origin,
               format("it was compiled for dav-%d, but the chip (%s) is dav-%d", request.arch, target.soc,
                      target.arch));
    }
    if (request.blocks < 1 || request.blocks > MOST_BLOCKS) {
        report(Severity::ERROR, "argument", origin,
               format("the launch asks for %ld blocks, outside 1 to %ld", request.blocks, MOST_BLOCKS));
    }
}

} // namespace

bool isForeignLocalAddress(const void* address)
{
    const bool onStack = address >= __builtin_frame_address(0) && address < active->stack + STACK_BYTES;
    return onStack || reinterpret_cast<uintptr_t>(address) < running.chip->ubPhysical;
}

Core& core()
{
    if (running.block == nullptr) {
        stop("npuemu: error: Ascend C was called outside a kernel. Launch kernels with <<<blocks, nullptr, stream>>>.");
    }
    return *running.block;
}

void launch(const LaunchRequest& request)
{
    const std::lock_guard lock(deviceMutex);
    const Chip& target = chip(request.arch);
    checkRequest(request, target);
    struct Finish {
        ~Finish() // a failure leaves some blocks under way
        {
            compareWithTwin(true);
            abandonBlocks();
        }
    } finish;
    running = {&request, &target, nullptr, running.epoch};
    typeSource = TypeSource::NONE;
    const CrashReporter crashReporter;
    noteArguments(request);
    do {
        abandonBlocks();
        ++running.epoch;
        typeChanged = glanceEnded = false;
        vectorBarrier = fullBarrier = {};
        resetCrossCoreFlags();
        forgetOverlaps();
        runBlocks(request.blocks);
    } while (typeChanged);
    if (!glanceEnded) {
        compareWithTwin(false);
        reportOverlaps();
    }
}

bool isGlance()
{
    static const bool isSet = getenv("NPUEMU_GLANCE") != nullptr;
    return isSet;
}

void endGlance()
{
    if (isGlance()) {
        glanceEnded = true;
        suspend(Fiber::State::READY); // for good
    }
}

void declareKernelType(KernelType type, TypeSource source, bool compiledForCube)
{
    const Core& current = enter("a kernel", running.request->site);
    if (current.isCube != compiledForCube || (type.cubeCores > 0 && running.request->runOnCube == nullptr)) {
        unsupported("for cube cores that is launched from another source file");
    }
    if (source <= typeSource) {
        return;
    }
    typeSource = source;
    if (type.cubeCores != running.type.cubeCores || type.vectorCores != running.type.vectorCores) {
        running.type = type;
        typeChanged = true;
        suspend(Fiber::State::READY); // for good
    }
}

void addCubeCopy(const LaunchName& name, KernelEntry entry)
{
    cubeCopies()[{name.library, name.source, name.closure}] = entry;
}

KernelEntry findCubeCopy(const LaunchName& name)
{
    const auto found = cubeCopies().find({name.library, name.source, name.closure});
    return found == cubeCopies().end() ? nullptr : found->second;
}

uint8_t* memoryStart(Memory memory)
{
    if (memory == Memory::UB) {
        return core().ub;
    }
    Fiber& owner = *active->group.front();
    const int index = static_cast<int>(memory);
    uint8_t* start = owner.block.ub + UB_ROOM + index * CUBE_MEMORY_ROOM;
    if (!owner.poisoned[index]) {
        owner.poisoned[index] = true;
        poison(start, memoryBytes(*running.chip, memory));
    }
    return start;
}

uint8_t* pairedUb(int subBlock)
{
    if (subBlock >= running.type.vectorCores) {
        fail("argument", "writes to vector core %d of a block that has %d", subBlock, running.type.vectorCores);
    }
    return active->group[running.type.cubeCores + subBlock]->block.ub;
}

void waitUntil(const std::function<bool()>& done, const std::function<std::string()>& stuck)
{
    if (!done()) {
        active->done = &done;
        active->stuck = &stuck;
        suspend(Fiber::State::WAITING);
    }
}

void waitForAllBlocks(bool vectorOnly)
{
    races::barrierOnAll();
    if (vectorOnly && core().isCube) {
        return;
    }
    if (core().blocks > mostBlocksAtOnce()) {
        fail("sync", "waits for ever: %ld blocks cannot all run at once on %ld cores", core().blocks,
             mostBlocksAtOnce());
    }
    const int cubeCores = vectorOnly ? 0 : running.type.cubeCores;
    const int64_t expected = core().blocks * (cubeCores + running.type.vectorCores);
    Barrier& barrier = cubeCores == 0 ? vectorBarrier : fullBarrier;
    const int64_t round = barrier.passed;
    if (++barrier.arrived == expected) {
        barrier = {0, round + 1};
        ++running.epoch;
    }
    waitUntil([&] { return barrier.passed > round; },
              [&] { return format("only %ld of %ld blocks reach it", barrier.arrived, expected); });
}

void countGlobalAccess()
{
    if (++running.block->globalAccesses % ACCESSES_PER_TURN == 0 && !running.block->keepsTurn) {
        suspend(Fiber::State::READY);
    }
}

void noteFlag(int event, int id, bool set)
{
    Flag& flag = running.block->flags[{event, id}];
    flag.pending += set ? 1 : -1;
    if (flag.pending == (set ? 1 : -1)) {
        flag.site = core().site;
    }
}

} // namespace npuemu
