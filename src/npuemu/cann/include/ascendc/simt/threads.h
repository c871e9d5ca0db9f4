// SIMT: a vector core runs a function once for each thread. The threads run in turn, each until it ends or waits for
// the others. They reach memory through bare pointers, which the checks do not follow.
#pragma once

#include <exception>
#include <memory>
#include <vector>

#include <ucontext.h>

#include "ascendc/reg/registers.h"
#include "npuemu/glance.h"

#define __simt_vf__
#define __simt_callee__
#define LAUNCH_BOUND(...)

struct dim3 {
    constexpr dim3(uint32_t x = 1, uint32_t y = 1, uint32_t z = 1) : x(x), y(y), z(z) {}

    uint32_t x, y, z;
};

namespace cce {
using ::dim3;
}

inline dim3 threadIdx, blockDim, blockIdx, gridDim;
constexpr int32_t warpSize = 32;

namespace npuemu::simt {

constexpr uint32_t MOST_THREADS = 2048;

// The threads of one call. They share a stack until one waits, which keeps it and leaves the rest to a new one.
class Threads {
public:
    Threads(dim3 counts, void (*body)(void*), void* closure) : body_(body), closure_(closure)
    {
        requireRange("a thread count", int64_t{counts.x} * counts.y * counts.z, 1, MOST_THREADS);
        blockDim = counts;
        blockIdx = dim3(core().block, 0, 0);
        gridDim = dim3(core().blocks * core().subBlocks);
        core().keepsTurn = true;
        current = this;
    }

    ~Threads()
    {
        core().keepsTurn = false;
        current = nullptr;
    }

    void run()
    {
        while (started_ < count()) {
            Stack& stack = *stacks_.emplace_back(new Stack);
            getcontext(&stack.context);
            stack.context.uc_stack = {stack.memory, 0, sizeof stack.memory};
            stack.context.uc_link = &scheduler_;
            makecontext(&stack.context, runUnstarted, 0);
            resume(stack);
        }
        while (!waiting_.empty()) {
            for (Stack* stack : std::vector<Stack*>(std::move(waiting_))) {
                resume(*stack);
            }
        }
    }

    // Returns once every other thread has called it or ended.
    void wait()
    {
        const dim3 own = threadIdx;
        waiting_.push_back(active_);
        swapcontext(&active_->context, &scheduler_);
        threadIdx = own;
    }

    static inline Threads* current = nullptr;

private:
    struct Stack {
        ucontext_t context;
        alignas(16) uint8_t memory[256 << 10];
    };

    static uint32_t count() { return blockDim.x * blockDim.y * blockDim.z; }

    static void runUnstarted()
    {
        Threads& threads = *current;
        try {
            while (threads.started_ < count()) {
                const uint32_t number = threads.started_++;
                threadIdx = dim3(number % blockDim.x, number / blockDim.x % blockDim.y, number / blockDim.x / blockDim.y);
                threads.body_(threads.closure_);
            }
        } catch (...) {
            threads.failure_ = std::current_exception();
        }
    }

    void resume(Stack& stack)
    {
        active_ = &stack;
        swapcontext(&scheduler_, &stack.context);
        if (failure_) {
            std::rethrow_exception(failure_);
        }
    }

    void (*body_)(void*);
    void* closure_;
    uint32_t started_ = 0;
    std::vector<std::unique_ptr<Stack>> stacks_;
    std::vector<Stack*> waiting_;
    Stack* active_ = nullptr;
    ucontext_t scheduler_;
    std::exception_ptr failure_;
};

constexpr uint32_t along(const dim3& value, int axis) { return axis == 0 ? value.x : axis == 1 ? value.y : value.z; }

} // namespace npuemu::simt

template <auto function, typename... Arguments>
void asc_vf_call(dim3 counts, Arguments&&... arguments)
{
    if constexpr (!npuemu::ON_CUBE) {
        auto body = [&] { function(arguments...); };
        npuemu::core().api = "asc_vf_call";
        npuemu::endGlance();
        npuemu::simt::Threads(counts, [](void* closure) { (*static_cast<decltype(body)*>(closure))(); }, &body).run();
    }
}

inline void asc_syncthreads(npuemu::Site site = {})
{
    if (npuemu::simt::Threads::current == nullptr) {
        npuemu::enter("asc_syncthreads", site);
        npuemu::fail("sync", "is called outside a SIMT function");
    }
    npuemu::simt::Threads::current->wait();
}

inline void asc_threadfence() {}
inline void asc_threadfence_block() {}
inline void asc_dcci_single(const volatile void*) {}
inline void asc_dcci_entire(const volatile void*) {}

namespace AscendC {

using ::asc_vf_call;

namespace Simt {

using Dim3 = dim3;

template <auto function, typename... Arguments>
void VF_CALL(Dim3 counts, Arguments&&... arguments)
{
    asc_vf_call<function>(counts, arguments...);
}

template <int32_t axis = 0>
uint32_t GetThreadNum()
{
    return npuemu::simt::along(blockDim, axis);
}

template <int32_t axis = 0>
uint32_t GetThreadIdx()
{
    return npuemu::simt::along(threadIdx, axis);
}

inline uint32_t GetBlockIdx() { return blockIdx.x; }
inline uint32_t GetBlockNum() { return gridDim.x; }
inline int32_t GetWarpSize() { return warpSize; }
inline void ThreadBarrier(npuemu::Site site = {}) { asc_syncthreads(site); }
inline void ThreadFence() {}

} // namespace Simt
} // namespace AscendC
