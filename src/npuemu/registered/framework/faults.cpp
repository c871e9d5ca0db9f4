// Finds the source line at which an op's host code went wrong, from its library's line table.
#include <csignal>
#include <cstdio>

#include <dlfcn.h>
#include <execinfo.h>

#include "framework.h"

namespace npuemu {
namespace {

constexpr int MOST_FRAMES = 64;
constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGABRT};
std::string current; // the function under guard, in words

std::string shellQuoted(const std::string& word)
{
    std::string quoted = "'";
    for (const char character : word) {
        quoted += character == '\'' ? "'\\''" : std::string(1, character);
    }
    return quoted + "'";
}

// Neither a library without line tables, nor one of the compiler's headers or the emulator's.
bool isOpsLine(const std::string& line)
{
    return !line.empty() && line[0] != '?' && line.back() != '?' && line.find("/include/c++/") == std::string::npos &&
           line.find("/include/exe_graph/") == std::string::npos && line.find("/include/register/") == std::string::npos;
}

// The innermost line of the op's own at this address, looking through inlined calls. Empty if there is none.
std::string resolve(const void* code)
{
    Dl_info library;
    if (dladdr(code, &library) == 0 || strstr(library.dli_fname, "/libc.") != nullptr) {
        return "";
    }
    char offset[32];
    snprintf(offset, sizeof offset, " %#lx", static_cast<const char*>(code) - static_cast<char*>(library.dli_fbase));
    FILE* answer = popen(("addr2line -i -e " + shellQuoted(library.dli_fname) + offset + " 2>/dev/null").c_str(), "r");
    if (answer == nullptr) {
        return "";
    }
    std::string found;
    for (char buffer[4096]; fgets(buffer, sizeof buffer, answer) != nullptr;) {
        std::string line(buffer, strcspn(buffer, "\n"));
        line = line.substr(0, line.find(" (discriminator"));
        if (found.empty() && isOpsLine(line)) {
            found = line;
        }
    }
    pclose(answer);
    return found;
}

// Frames hold return addresses, except for the one that a signal interrupted, which follows the handler's own.
std::string innermostLine(int interrupted)
{
    void* frames[MOST_FRAMES];
    const int count = backtrace(frames, MOST_FRAMES);
    for (int index = 0; index < count; ++index) {
        const std::string line = resolve(static_cast<char*>(frames[index]) - (index == interrupted ? 0 : 1));
        if (!line.empty()) {
            return line;
        }
    }
    return "npuemu";
}

void reportCrash(int signal)
{
    constexpr int OWN_FRAMES = 3; // innermostLine, this handler, and the kernel's return from it
    const char* what = signal == SIGFPE ? "divides by zero" : signal == SIGABRT ? "aborts" : "accesses invalid memory";
    stopHost(innermostLine(OWN_FRAMES) + ": error: " + current + " " + what + " [tiling]");
}

} // namespace

void stopHost(const std::string& message)
{
    fflush(stdout);
    fprintf(stderr, "%s\n", message.c_str());
    _Exit(1);
}

std::string lineOf(const void* code)
{
    const std::string line = resolve(code);
    return line.empty() ? "npuemu" : line;
}

std::string runningLine() { return innermostLine(-1); }

ge::graphStatus guarded(const std::string& what, const std::function<ge::graphStatus()>& function, bool isTrial)
{
    current = what;
    struct sigaction action = {}, before[std::size(SIGNALS)];
    action.sa_handler = isTrial ? +[](int) { _Exit(1); } : reportCrash;
    action.sa_flags = SA_RESETHAND;
    for (size_t index = 0; index < std::size(SIGNALS); ++index) {
        sigaction(SIGNALS[index], &action, &before[index]);
    }
    // An exception that nothing catches aborts where it was thrown, with the op's frames still on the stack.
    const ge::graphStatus status = [&]() noexcept { return function(); }();
    for (size_t index = 0; index < std::size(SIGNALS); ++index) {
        sigaction(SIGNALS[index], &before[index], nullptr);
    }
    return status;
}

} // namespace npuemu
