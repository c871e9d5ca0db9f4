// Local buffers and queues, and the rules for using them.
#include <algorithm>

#include "races/check.h"
#include "state.h"

namespace npuemu {
namespace {

using State = Buffer::State;

void move(Buffer* buffer, State state)
{
    buffer->state = state;
    buffer->site = core().site;
}

void requireHeld(const Buffer* buffer, const char* operand)
{
    if (buffer == nullptr) {
        fail("queue", "is given %s with no memory: it comes from no AllocTensor, DeQue or Get", operand);
    }
    if (buffer->state == State::FREE) {
        fail("queue", "is given %s that was freed at %s", operand, place(buffer->site).c_str());
    }
    if (buffer->state == State::QUEUED) {
        fail("queue", "is given %s that has been in its queue since %s; DeQue it first", operand,
             place(buffer->site).c_str());
    }
}

void requireAligned(int64_t address, uint32_t alignment, const char* operand, Memory memory = Memory::UB)
{
    if (address % alignment != 0) {
        fail("alignment", "is given %s at %s address %ld, which is not a multiple of %u bytes", operand,
             memoryName(memory), address, alignment);
    }
}

const char* overflowCheck(Memory memory) { return memory == Memory::UB ? "ub-overflow" : "cube-overflow"; }
const char* boundsCheck(Memory memory) { return memory == Memory::UB ? "ub-bounds" : "cube-bounds"; }

} // namespace

Buffer* placeBuffer(uint64_t offset, uint64_t bytes, Memory memory)
{
    const Chip& target = *running.chip;
    const uint32_t present = memoryBytes(target, memory);
    bytes = (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
    if (offset + bytes > present) {
        fail(overflowCheck(memory), "needs %s up to byte %lu, but %s has %u bytes", memoryName(memory), offset + bytes,
             target.soc, present);
    }
    const bool takesAll = bytes == present; // and divides it by hand, as Catlass does
    if (memory == Memory::UB && offset + bytes > target.ubReported && !takesAll) {
        warn("ub-reserved", "needs UB up to byte %lu, past the %u that %s offers to kernels", offset + bytes,
             target.ubReported, target.soc);
    }
    std::deque<Buffer>& buffers = running.block->buffers;
    uint8_t* data = memoryStart(memory) + offset;
    for (Buffer& buffer : buffers) { // a loop may declare the same tensor again and again
        if (buffer.data == data && buffer.bytes == bytes && buffer.state == State::PLAIN) {
            return &buffer;
        }
    }
    buffers.push_back({data, static_cast<uint32_t>(bytes), State::PLAIN, core().site, memory});
    return &buffers.back();
}

Buffer* Arena::take(uint64_t bytes)
{
    Buffer* buffer = placeBuffer(start + used, bytes, memory);
    used += buffer->bytes;
    if (used > capacity) {
        fail(overflowCheck(memory), "needs %lu bytes of a pool that has %lu", used, capacity);
    }
    return buffer;
}

void Queue::init(Arena& arena, int count, uint64_t bytes)
{
    requireRange("a buffer count", count, 1, MOST_BUFFERS);
    count_ = count;
    queued_ = next_ = 0;
    for (int index = 0; index < count; ++index) {
        buffers_[index] = arena.take(bytes);
        move(buffers_[index], State::FREE);
    }
}

Buffer* Queue::allocate()
{
    if (count_ == 0) {
        fail("queue", "uses a queue that had no InitBuffer");
    }
    for (int tried = 0; tried < count_; ++tried) {
        Buffer* buffer = buffers_[next_];
        next_ = (next_ + 1) % count_;
        if (buffer->state == State::FREE) {
            move(buffer, State::HELD);
            return buffer;
        }
    }
    fail("queue", "finds all %d buffers of the queue in use, one since %s; a FreeTensor is missing", count_,
         place(buffers_[next_]->site).c_str());
}

void Queue::enqueue(Buffer* buffer, int depth)
{
    requireHeld(buffer, "a tensor");
    if (queued_ >= std::min(depth, MOST_BUFFERS)) {
        fail("queue", "finds the queue full: its depth is %d", depth);
    }
    if (buffer->state != State::PLAIN) {
        move(buffer, State::QUEUED);
    }
    waiting_[queued_++] = buffer;
}

Buffer* Queue::dequeue()
{
    if (queued_ == 0) {
        fail("queue", "finds the queue empty; an EnQue is missing");
    }
    Buffer* buffer = waiting_[0];
    std::copy(waiting_ + 1, waiting_ + queued_--, waiting_);
    if (buffer->state != State::PLAIN) {
        move(buffer, State::HELD);
    }
    return buffer;
}

void Queue::release(Buffer* buffer)
{
    if (buffer == nullptr || buffer->state != State::QUEUED) { // CANN lets a queued tensor be freed, and ops do it
        requireHeld(buffer, "a tensor");
    }
    if (std::find(buffers_, buffers_ + count_, buffer) == buffers_ + count_) {
        fail("queue", "is given a tensor that belongs to another queue or buffer");
    }
    move(buffer, State::FREE);
}

bool Queue::hasFree() const
{
    return std::any_of(buffers_, buffers_ + count_, [](Buffer* buffer) { return buffer->state == State::FREE; });
}

uint8_t* localAccess(const Buffer* buffer, int64_t offset, int64_t bytes, uint32_t alignment, const char* operand)
{
    requireHeld(buffer, operand);
    if (bytes < 0) {
        fail("argument", "is given a negative length for %s", operand);
    }
    if (bytes > 0) {
        const Memory memory = buffer->memory;
        const uint8_t* start = memory == Memory::UB ? core().ub : memoryStart(memory);
        requireAligned(buffer->data + offset - start, alignment, operand, memory);
        if (offset < 0 || offset + bytes > buffer->bytes) {
            fail(boundsCheck(memory), "uses bytes %ld to %ld of %s, whose buffer has %u bytes", offset,
                 offset + bytes - 1, operand, buffer->bytes);
        }
        if (races::Check* check = memory == Memory::UB ? running.block->races.get() : nullptr) {
            check->noteOperand(*buffer, buffer->data + offset, bytes, operand);
        }
    }
    return buffer->data + offset;
}

void checkLocalPointer(const void* address, int64_t bytes, uint32_t alignment, bool writes)
{
    const uint8_t* first = static_cast<const uint8_t*>(address);
    const int64_t offset = first - core().ub;
    if (isForeignLocalAddress(address)) {
        unsupported("on a __ubuf__ array, or at an address made from an integer,");
    }
    if (offset < 0 || offset + (writes ? bytes : 1) > running.chip->ubPhysical) {
        fail("ub-bounds", "is given an address outside the %u bytes of UB", running.chip->ubPhysical);
    }
    requireAligned(offset, alignment, "a pointer");
    if (races::Check* check = bytes > 0 ? running.block->races.get() : nullptr) {
        check->notePointer(first, bytes, writes);
    }
    const Buffer* overrun = nullptr;
    for (const Buffer& buffer : running.block->buffers) {
        if (writes && first >= buffer.data && first < buffer.data + buffer.bytes) {
            if (first + bytes <= buffer.data + buffer.bytes) {
                return;
            }
            overrun = &buffer;
        }
    }
    if (overrun != nullptr) {
        suspect("ub-overrun", "writes bytes %ld to %ld of a buffer that has %u bytes", first - overrun->data,
                first - overrun->data + bytes - 1, overrun->bytes);
    }
}

void checkLeftovers(Block& block)
{
    if (block.races != nullptr) {
        block.races->settle();
    }
    for (const auto& [key, flag] : block.flags) {
        if (flag.pending < 0) {
            enter("WaitFlag", flag.site);
            fail("sync", "waits for ever: no SetFlag matches it");
        }
        if (flag.pending > 0) {
            enter("SetFlag", flag.site);
            warn("sync", "has no WaitFlag, so it stays set for the next kernel");
        }
    }
    if (block.atomic != Atomic::NONE) {
        enter("an atomic mode", block.atomicSite);
        suspect("atomic", "is still on when the kernel ends, so the next kernel's copies may accumulate; end it with "
                "SetAtomicNone");
    }
    for (const Buffer& buffer : block.buffers) {
        if (buffer.state == State::HELD || buffer.state == State::QUEUED) {
            enter("the tensor", buffer.site);
            warn("leak", "is never freed");
        }
    }
}

} // namespace npuemu
