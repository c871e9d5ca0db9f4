// Keeps the probes of driver/probes.py in a file, so that they outlast a crash and all processes share them.
#include <cstdlib>
#include <cstring>
#include <string>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// The file holds a byte for each probe, and then their table. Processes that make it at once write the same.
extern "C" void npuemuWatch(const char* name, const char* table, unsigned count, unsigned char** probes)
{
    const char* folder = getenv("NPUEMU_COVERAGE_DATA");
    if (folder == nullptr || *folder == '\0') {
        return;
    }
    mkdir(folder, 0777);
    const int file = open((folder + ("/" + std::string(name))).c_str(), O_RDWR | O_CREAT, 0666);
    if (file < 0) {
        return;
    }
    if (const ssize_t length = strlen(table); pwrite(file, table, length, count) == length) {
        if (void* shared = mmap(nullptr, count, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0); shared != MAP_FAILED) {
            *probes = static_cast<unsigned char*>(shared);
        }
    }
    close(file);
}
