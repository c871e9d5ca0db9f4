#include "division.h"

#include <csignal>
#include <ctime>

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "state.h"

namespace npuemu {
namespace {

constexpr uint64_t TWINS_RESULT = 0x5A5A5A5A; // far from 0 as a count or an offset

struct {
    pid_t process = -1; // 0 in the twin itself
    int pipe;           // over which it sends the digest of its memory
    double forkedAt;
    Origin origin;
} twin;

double cpuSeconds(clockid_t clock)
{
    timespec time = {};
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

// The signal came from the kernel's own code, so no library call is under way.
bool forkTwin()
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return false;
    }
    twin = {fork(), -1, cpuSeconds(CLOCK_THREAD_CPUTIME_ID), currentOrigin()};
    twin.pipe = ends[twin.process == 0];
    close(ends[twin.process != 0]);
    if (twin.process == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        const int nowhere = open("/dev/null", O_WRONLY);
        dup2(nowhere, STDOUT_FILENO);
        dup2(nowhere, STDERR_FILENO);
        unsetenv("NPUEMU_WARNINGS");
        signal(SIGSEGV, [](int) { _exit(1); });
    }
    return twin.process >= 0;
}

// A twin that takes ten times as long is looping on its result.
bool twinAnswers(size_t& digest)
{
    const double allowed = 1 + 10 * (cpuSeconds(CLOCK_THREAD_CPUTIME_ID) - twin.forkedAt);
    clockid_t clock;
    const bool timed = clock_getcpuclockid(twin.process, &clock) == 0;
    for (pollfd answer = {twin.pipe, POLLIN, 0}; poll(&answer, 1, 50) <= 0;) {
        if (timed && cpuSeconds(clock) > allowed) {
            return false;
        }
    }
    return read(twin.pipe, &digest, sizeof digest) == sizeof digest;
}

} // namespace

// Other CPUs than x86-64 do not trap at all.
bool skipDivision([[maybe_unused]] ucontext_t& context)
{
#ifdef __x86_64__
    greg_t* registers = context.uc_mcontext.gregs;
    const auto* code = reinterpret_cast<const uint8_t*>(registers[REG_RIP]);
    while (*code == 0x66 || (*code & 0xF0) == 0x40) { // prefixes for the operand's size
        ++code;
    }
    if ((*code != 0xF6 && *code != 0xF7) || (twin.process < 0 && !forkTwin())) {
        return false;
    }
    // The next byte says where the divisor is, and so how many bytes follow.
    const int mode = code[1] >> 6;
    const bool hasIndex = mode != 3 && (code[1] & 7) == 4;
    const bool hasNoBase = mode == 0 && (code[hasIndex ? 2 : 1] & 7) == 5;
    const int displacement = mode == 1 ? 1 : mode == 2 || hasNoBase ? 4 : 0;
    registers[REG_RIP] = reinterpret_cast<greg_t>(code + 2 + hasIndex + displacement);
    registers[REG_RAX] = twin.process == 0 ? TWINS_RESULT : 0;
    if (*code == 0xF7) {
        registers[REG_RDX] = registers[REG_RAX];
    }
    return true;
#else
    return false;
#endif
}

void compareWithTwin(bool failed)
{
    if (twin.process < 0) {
        return;
    }
    const size_t own = digestOfArguments(*running.request);
    if (twin.process == 0) {
        _exit(!failed && write(twin.pipe, &own, sizeof own) == sizeof own ? 0 : 1);
    }
    size_t other;
    const bool agrees = failed || (twinAnswers(other) && other == own);
    kill(twin.process, SIGKILL);
    waitpid(twin.process, nullptr, 0);
    close(twin.pipe);
    twin.process = -1;
    if (!agrees) {
        report(Severity::ERROR, "crash", twin.origin, "integer division by zero after this line, whose result is used");
    }
}

} // namespace npuemu
