// Says which kernel and block crashed, and after which call, before the signal takes its usual course.
#pragma once

#include <csignal>
#include <cstdio>
#include <cstring>

#include "division.h"
#include "state.h"

namespace npuemu {

class CrashReporter {
public:
    CrashReporter()
    {
        struct sigaction action = {};
        action.sa_sigaction = report;
        action.sa_flags = SA_ONSTACK | SA_SIGINFO;
        sigaction(SIGSEGV, &action, &beforeSegv);
        sigaction(SIGFPE, &action, &beforeFpe);
    }

    ~CrashReporter() { restore(); }

private:
    static void restore()
    {
        sigaction(SIGSEGV, &beforeSegv, nullptr);
        sigaction(SIGFPE, &beforeFpe, nullptr);
    }

    // On return the instruction faults again, and the earlier handler gets it.
    static void report(int signal, siginfo_t*, void* context)
    {
        // Catlass takes remainders by zero that it then leaves unused.
        if (signal == SIGFPE && running.block != nullptr && running.block->isCube &&
            skipDivision(*static_cast<ucontext_t*>(context))) {
            return;
        }
        restore();
        if (const Block* block = running.block) {
            const LaunchRequest& request = *running.request;
            dprintf(2, "%s:%d: error: kernel %s, block %ld: %s after this line [crash] (launched at %s:%d)\n",
                    block->site.file, block->site.line, request.kernel, block->block,
                    signal == SIGFPE ? "integer division by zero" : "invalid memory access", request.site.file,
                    request.site.line);
        }
    }

    static inline struct sigaction beforeSegv, beforeFpe;
};

} // namespace npuemu
