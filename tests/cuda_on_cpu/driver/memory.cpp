// Device memory, and the check of each load and store for bounds, alignment and races.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "stand_in.h"

namespace stand_in
{
size_t allocated_bytes;

namespace
{
constexpr size_t MAX_SHARED_BYTES = 228 << 10;
constexpr size_t GAP_BYTES = 4096;         // after each allocation, so an overrun meets no other
constexpr size_t POISONED_BYTES = 1 << 24; // beyond these, pages stay untouched until they are used
constexpr int POISON = 0xff;               // reads as NaN or -1

enum class Access { READ, WRITE, ATOMIC };

struct Stamp {
    uint64_t time : 53, thread : 10, is_atomic : 1;
};

// The last accesses to one byte.
struct History {
    Stamp write, read;
};

void *reserve(size_t bytes)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    return start == MAP_FAILED ? nullptr : start;
}

struct Region : Allocation {
    Region(size_t bytes, bool is_shared)
        : words(bytes / 4 + 1), histories((History *)reserve(4 * words * sizeof(History))),
          is_shared(is_shared)
    {
    }
    Region(const Region &) = delete;
    ~Region() { munmap(histories, 4 * words * sizeof(History)); }

    // The first bytes of all words come first. While every access is to whole words, these stand
    // for the other three, whose pages are never touched.
    History &history(size_t offset) { return histories[offset % 4 * words + offset / 4]; }

    const size_t words;
    History *const histories;
    const bool is_shared;
    bool has_partial_words = false;
};

// Never destroyed: PyCUDA may free memory after this library's destructors have run.
auto &regions = *new std::map<uintptr_t, Region>;
Region static_shared(MAX_SHARED_BYTES, true), dynamic_shared(MAX_SHARED_BYTES, true);
alignas(16) char dynamic_shared_bytes[MAX_SHARED_BYTES];
CUcontext running_context;

Region *find_region(uintptr_t address, size_t bytes)
{
    const auto after = regions.upper_bound(address);
    Region *region = after == regions.begin() ? nullptr : &std::prev(after)->second;
    return region && region->span.holds(address, bytes) ? region : nullptr;
}

// Whether nothing orders an earlier access before one by the running thread.
bool is_concurrent(Stamp earlier, bool is_shared)
{
    if (earlier.time < clock.block_start)
        return !is_shared && earlier.time >= clock.launch_start;
    const int other = earlier.thread, self = running_thread;
    if (earlier.time < clock.last_barrier || other == self)
        return false;
    const uint64_t synced = std::min(clock.last_warp_sync[other], clock.last_warp_sync[self]);
    return other / WARP != self / WARP || earlier.time >= synced;
}

void check_races(Region &region, size_t offset, size_t bytes, Access access)
{
    const bool shared = region.is_shared, atomic = access == Access::ATOMIC;
    const Stamp now{clock.now, unsigned(running_thread), atomic};
    region.has_partial_words |= (offset | bytes) % 4 != 0;
    for (size_t i = 0; i < bytes; i += region.has_partial_words ? 1 : 4) {
        History &past = region.history(offset + i);
        const bool is_being_read = is_concurrent(past.read, shared);
        if ((is_concurrent(past.write, shared) && !(atomic && past.write.is_atomic)) ||
            (is_being_read && access != Access::READ))
            fault(CUDA_ERROR_LAUNCH_FAILED,
                  shared ? "race on shared memory" : "race on global memory");
        if (access != Access::READ)
            past.write = now;
        else if (!is_being_read) // keep a reader that a write by this thread would race with
            past.read = now;
    }
}

void check(const void *pointer, size_t bytes, size_t alignment, Access access, const void *code)
{
    const uintptr_t address = uintptr_t(pointer);
    if (running_thread < 0 || is_private(address))
        return;
    // Bytes are updated atomically through their word, which may reach past an allocation's end.
    const size_t needed = access == Access::ATOMIC && bytes == 4 ? 1 : bytes;
    Region *region = static_shared.span.holds(address, bytes)    ? &static_shared
                     : dynamic_shared.span.holds(address, bytes) ? &dynamic_shared
                                                                 : find_region(address, needed);
    if (!region)
        return fault(CUDA_ERROR_ILLEGAL_ADDRESS,
                     access == Access::READ ? "out-of-bounds read" : "out-of-bounds write");
    if (!region->is_shared && region->context != running_context)
        return fault(CUDA_ERROR_ILLEGAL_ADDRESS, "memory of another context");
    if (address & (alignment - 1))
        return fault(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned access");
    check_races(*region, address - region->span.start, bytes, access);
    if (is_counting_traffic && !region->is_shared)
        note_access(region->span.start, code, address);
}
} // namespace

const Allocation *allocate(size_t bytes, CUcontext context)
{
    void *start = bytes <= DEVICE_BYTES - allocated_bytes ? reserve(bytes + GAP_BYTES) : nullptr;
    if (!start)
        return nullptr;
    memset(start, POISON, std::min(bytes, POISONED_BYTES));
    allocated_bytes += bytes;
    Region &region = regions.try_emplace(uintptr_t(start), bytes, false).first->second;
    region.span = {uintptr_t(start), bytes};
    region.context = context;
    return &region;
}

bool release(uintptr_t start)
{
    const auto found = regions.find(start);
    if (found == regions.end())
        return false;
    allocated_bytes -= found->second.span.size;
    munmap((void *)start, found->second.span.size + GAP_BYTES);
    regions.erase(found);
    return true;
}

const Allocation *find_allocation(uintptr_t address, size_t bytes)
{
    return find_region(address, bytes);
}

void begin_block(const Launch &launch)
{
    running_context = launch.context;
    static_shared.span = launch.static_shared;
    dynamic_shared.span = {uintptr_t(dynamic_shared_bytes), launch.dynamic_shared_bytes};
    for (Region *region : {&static_shared, &dynamic_shared}) {
        region->has_partial_words = false;
        std::fill_n((unsigned char *)region->span.start, region->span.size, POISON);
    }
}
} // namespace stand_in

using namespace stand_in;

// The compiler's sanitizers call these before each access.
#define CALLER __builtin_return_address(0)
#define HOOKS(n)                                                                                   \
    void __tsan_read##n(void *p) { check(p, n, n, Access::READ, CALLER); }                         \
    void __tsan_write##n(void *p) { check(p, n, n, Access::WRITE, CALLER); }

extern "C" {
HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)
void __tsan_read_range(void *p, size_t n) { check(p, n, 1, Access::READ, CALLER); }
void __tsan_write_range(void *p, size_t n) { check(p, n, 1, Access::WRITE, CALLER); }
void __tsan_init() {}

void __ubsan_handle_out_of_bounds(void *, void *)
{
    fault(CUDA_ERROR_ILLEGAL_ADDRESS, "array index out of range");
}

void stand_in_atomic(const void *p, size_t n) { check(p, n, n, Access::ATOMIC, CALLER); }
void *stand_in_dynamic_shared() { return dynamic_shared_bytes; }
}
