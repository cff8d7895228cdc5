// The parts of the stand-in driver. Callers hold the driver's one lock.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <string>

#include "../hooks.h"

namespace stand_in
{
constexpr int WARP = 32, MAX_THREADS = 1024;

struct Span {
    uintptr_t start = 0;
    size_t size = 0;

    bool holds(uintptr_t address, size_t bytes) const
    {
        return address - start <= size && bytes <= size - (address - start);
    }
};

// ---- threads.cpp: one fiber per CUDA thread, and one block at a time

struct Launch {
    std::string name;
    const Entry *entry;
    CUcontext context;
    dim3 grid, block;
    std::string arguments;
    Span library, static_shared;
    size_t dynamic_shared_bytes;
};

// Accesses are stamped with a clock that every synchronisation advances.
struct Clock {
    uint64_t now = 1, launch_start, block_start, last_barrier, last_warp_sync[MAX_THREADS];
};

extern Clock clock;
extern int running_thread;     // -1 outside a kernel
extern std::string last_fault; // in words

CUresult run(const Launch &launch);
bool is_private(uintptr_t address); // to the running thread, or constant
// Ends the launch. It does not return to a kernel.
void fault(CUresult code, const char *what);

// ---- memory.cpp: allocations, and the checks of every access

struct Allocation {
    Span span;
    CUcontext context;
};

constexpr size_t DEVICE_BYTES = size_t(16) << 30;
extern size_t allocated_bytes;

const Allocation *allocate(size_t bytes, CUcontext context);
bool release(uintptr_t start);
const Allocation *find_allocation(uintptr_t address, size_t bytes);
void begin_block(const Launch &launch);

// ---- traffic.cpp: how many memory segments each access of a warp touches

extern bool is_counting_traffic;
void note_access(uintptr_t allocation, const void *instruction, uintptr_t address);
void tally_block();
} // namespace stand_in
