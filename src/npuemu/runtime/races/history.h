// For each byte of a memory: its last write, and each pipe's last read since.
#pragma once

#include <map>

#include "clocks.h"

namespace npuemu::races {

struct Range {
    const uint8_t* begin;
    const uint8_t* end;
};

struct Access {
    const char* api = "";
    Site site;
    uint32_t call = 0; // among those of its pipe, from 1
    Pipe pipe = Pipe::S;
    bool writes = false;
    bool atomic = false;
};

class History {
public:
    // Visits the earlier accesses that a read or a write of the range depends on, each with the bytes in common.
    template <typename Visit>
    void forEachConflict(Range range, bool writes, Visit visit)
    {
        for (auto next = firstEndingAfter(range.begin); next != spans_.end() && next->first < range.end; ++next) {
            const Span& span = next->second;
            const Range common{std::max(range.begin, next->first), std::min(range.end, span.end)};
            if (span.write.call != 0) {
                visit(span.write, common);
            }
            for (int pipe = 0; writes && pipe < PIPES; ++pipe) {
                if (span.reads[pipe].call != 0) {
                    visit(span.reads[pipe], common);
                }
            }
        }
    }

    void record(Range range, const Access& access)
    {
        auto next = splitAt(range.begin);
        for (const uint8_t* at = range.begin; at < range.end; at = (next++)->second.end) {
            if (next == spans_.end() || next->first > at) {
                const uint8_t* gapEnd = next == spans_.end() ? range.end : std::min(range.end, next->first);
                next = spans_.emplace_hint(next, at, Span{gapEnd});
            } else if (next->second.end > range.end) {
                splitAt(range.end);
            }
            if (access.writes) {
                return overwrite(next, range, access);
            }
            next->second.reads[static_cast<int>(access.pipe)] = access;
        }
    }

    void clear() { erase(spans_.begin(), spans_.end()); }

private:
    struct Span {
        const uint8_t* end;
        Access write;
        Access reads[PIPES];
    };

    using Spans = std::map<const uint8_t*, Span>; // disjoint, by their start

    Spans::iterator firstEndingAfter(const uint8_t* address)
    {
        // A kernel comes back to the same few tiles, and a call that is judged is then recorded.
        auto& recent = recent_[reinterpret_cast<uintptr_t>(address) % std::size(recent_)];
        if (recent.erasures == erasures_ && recent.span->first <= address && address < recent.span->second.end) {
            return recent.span;
        }
        const auto found = search(address);
        if (found != spans_.end()) {
            recent = {found, erasures_};
        }
        return found;
    }

    Spans::iterator search(const uint8_t* address)
    {
        // A kernel mostly reads GM outside what it writes, and writes it in rising order.
        if (spans_.empty() || address < spans_.begin()->second.end) {
            return spans_.begin();
        }
        if (address >= spans_.rbegin()->second.end) {
            return spans_.end();
        }
        const auto after = spans_.upper_bound(address);
        return std::prev(after)->second.end > address ? std::prev(after) : after;
    }

    // Returns the first span that starts at the address or after it, once none straddles it.
    Spans::iterator splitAt(const uint8_t* address)
    {
        const auto found = firstEndingAfter(address);
        if (found == spans_.end() || found->first >= address) {
            return found;
        }
        const auto second = spans_.emplace_hint(std::next(found), address, found->second);
        found->second.end = address;
        return second;
    }

    // Grows the span at the start of the range over all of it.
    void overwrite(Spans::iterator first, Range range, const Access& write)
    {
        if (first->second.end < range.end) {
            const auto after = splitAt(range.end);
            erase(std::next(first), after);
        }
        first->second.end = range.end;
        first->second.write = write;
        for (Access& read : first->second.reads) {
            read.call = 0;
        }
    }

    void erase(Spans::iterator first, Spans::iterator last)
    {
        erasures_ += first != last;
        spans_.erase(first, last);
    }

    // A span that a search has found. It may be gone once any span has been erased.
    struct Recent {
        Spans::iterator span;
        uint64_t erasures = 0;
    };

    Spans spans_;
    Recent recent_[61];
    uint64_t erasures_ = 1;
};

} // namespace npuemu::races
