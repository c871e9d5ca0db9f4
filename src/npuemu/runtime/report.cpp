// Words the failures of run-time checks, and decides which of them stop the program.
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <stdexcept>

#include "npuemu/memory.h"
#include "state.h"

namespace npuemu {
namespace {

bool throws = false;

std::string formatList(const char* pattern, va_list values)
{
    char text[1024];
    vsnprintf(text, sizeof text, pattern, values);
    return text;
}

bool isNamedIn(const char* variable, const char* check)
{
    const char* names = getenv(variable);
    return names != nullptr && format(",%s,", names).find(format(",%s,", check)) != std::string::npos;
}

bool isFatal(Severity severity, const char* check)
{
    return severity == Severity::WARNING ? isNamedIn("NPUEMU_FAIL", check)
                                         : severity == Severity::ERROR || !isNamedIn("NPUEMU_WARN", check);
}

// A test runner hides what a passing test prints, so warnings also go to the file that NPUEMU_WARNINGS names.
void printWarning(const std::string& message)
{
    fprintf(stderr, "%s\n", message.c_str());
    const char* path = getenv("NPUEMU_WARNINGS");
    if (FILE* file = path == nullptr ? nullptr : fopen(path, "a")) {
        fprintf(file, "%s\n", message.c_str());
        fclose(file);
    }
}

void reportCall(Severity severity, const char* check, const std::string& text)
{
    report(severity, check, currentOrigin(), core().api + (" " + text));
}

} // namespace

void throwOnFailure() { throws = true; }

void stop(const std::string& message)
{
    if (throws) {
        throw std::runtime_error(message);
    }
    fflush(stdout);
    fprintf(stderr, "%s\n", message.c_str());
    _Exit(1); // programs often ignore the status of aclrtSynchronizeStream
}

std::string format(const char* pattern, ...)
{
    va_list values;
    va_start(values, pattern);
    std::string text = formatList(pattern, values);
    va_end(values);
    return text;
}

std::string place(Site site) { return site.file + (":" + std::to_string(site.line)); }

const char* kindOf(const Core& core) { return running.type.cubeCores == 0 ? "" : core.isCube ? "cube " : "vector "; }

Origin currentOrigin()
{
    return {running.request->kernel, running.request->site, core().block, core().site, kindOf(core())};
}

void report(Severity severity, const char* check, const Origin& origin, const std::string& text)
{
    static std::set<std::string> warned;
    const bool fatal = isFatal(severity, check);
    if (!fatal && !warned.insert(place(origin.site) + check).second) {
        return;
    }
    const std::string block = origin.block < 0 ? "every block" : format("%sblock %ld", origin.kind, origin.block);
    const std::string message = place(origin.site) + (fatal ? ": error: kernel " : ": warning: kernel ") +
                                origin.kernel + ", " + block + ": " + text + " [" + check + "] (launched at " +
                                place(origin.launch) + ")";
    if (fatal) {
        stop(message);
    }
    printWarning(message);
}

void reportOnHost(Severity severity, const char* check, const std::string& text)
{
    if (isFatal(severity, check)) {
        stop(format("npuemu: error: %s [%s]", text.c_str(), check));
    }
    printWarning(format("npuemu: warning: %s [%s]", text.c_str(), check));
}

void fail(const char* check, const char* pattern, ...)
{
    va_list values;
    va_start(values, pattern);
    const std::string text = formatList(pattern, values);
    va_end(values);
    reportCall(Severity::ERROR, check, text);
    abort();
}

void suspect(const char* check, const char* pattern, ...)
{
    va_list values;
    va_start(values, pattern);
    const std::string text = formatList(pattern, values);
    va_end(values);
    reportCall(Severity::SUSPECT, check, text);
}

void warn(const char* check, const char* pattern, ...)
{
    va_list values;
    va_start(values, pattern);
    const std::string text = formatList(pattern, values);
    va_end(values);
    reportCall(Severity::WARNING, check, text);
}

void unsupported(const char* what) { fail("unsupported", "%s is not supported by the emulator", what); }

void unsupportedOnHost(const char* what) { stop(format("npuemu: error: %s is not supported by the emulator", what)); }

void assertionFailed(Site site, const char* condition, const char* text)
{
    if (running.block == nullptr) {
        stop(place(site) + format(": error: assert(%s) failed. %s", condition, text));
    }
    enter("assert", site);
    fail("assertion", "failed: %s. %s", condition, text);
}

} // namespace npuemu
