// What kernels built for the host and the stand-in driver know of each other.
#pragma once

struct dim3 {
    unsigned x, y, z;
};

namespace stand_in
{
struct Position {
    dim3 thread, block, block_size, grid_size;
};

struct Entry {
    void (*call)(const char *arguments);
    unsigned long argument_bytes;
};

using Word = unsigned long long;

// What the lanes of a warp gave when they met.
struct Exchange {
    Word values[32], greatest;
    unsigned ballot;
};
} // namespace stand_in

extern "C" {
// Fixed for the life of a thread, so compilers may call it once.
const stand_in::Position *stand_in_position() __attribute__((const));
void *stand_in_dynamic_shared() __attribute__((const));

void stand_in_sync_block(int line);
void stand_in_sync_warp(unsigned mask);
// Waits for the lanes in `mask`.
const stand_in::Exchange *stand_in_exchange(unsigned mask, stand_in::Word value);
// Checks a write that may meet others of its kind.
void stand_in_atomic(const void *address, unsigned long size);
}
