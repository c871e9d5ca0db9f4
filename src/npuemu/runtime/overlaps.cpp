// Bytes to which two cores wrote different values at once. Which of the two they hold is a matter of chance.
//
// That is a fault when the bytes are read, or when the launch ends. It is none if a write after a barrier replaces them
// first, as when each block stores a partial row and one block then stores the whole.
#include <algorithm>
#include <utility>

#include "state.h"

namespace npuemu {
namespace {

// Every access searches the list, so a longer one is reported without waiting.
constexpr size_t MOST_PENDING = 1024;

std::vector<Overlap> pending;

bool touches(const Overlap& overlap, const uint8_t* begin, size_t bytes)
{
    return overlap.begin < begin + bytes && begin < overlap.end;
}

} // namespace

void noteOverlap(const Overlap& overlap)
{
    pending.push_back(overlap);
    if (pending.size() > MOST_PENDING) {
        reportOverlaps();
    }
}

void checkOverlapsRead(const uint8_t* begin, size_t bytes)
{
    const auto isRead = [&](const Overlap& overlap) { return touches(overlap, begin, bytes); };
    if (const auto read = std::find_if(pending.begin(), pending.end(), isRead); read != pending.end()) {
        std::iter_swap(pending.begin(), read); // so that it is the one named
        reportOverlaps();
    }
}

void replaceOverlaps(const uint8_t* begin, size_t bytes)
{
    const auto isReplaced = [&](const Overlap& overlap) {
        return overlap.epoch < running.epoch && touches(overlap, begin, bytes);
    };
    if (std::none_of(pending.begin(), pending.end(), isReplaced)) {
        return;
    }
    for (const Overlap& overlap : std::exchange(pending, {})) {
        if (!isReplaced(overlap)) {
            pending.push_back(overlap);
            continue;
        }
        if (overlap.begin < begin) {
            pending.emplace_back(overlap).end = begin;
        }
        if (begin + bytes < overlap.end) {
            pending.emplace_back(overlap).begin = begin + bytes;
        }
    }
}

void reportOverlaps()
{
    for (const Overlap& overlap : std::exchange(pending, {})) {
        report(Severity::SUSPECT, "overlap", overlap.origin, overlap.text);
    }
}

void forgetOverlaps() { pending.clear(); }

} // namespace npuemu
