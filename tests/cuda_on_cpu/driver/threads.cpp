// Runs a kernel: each CUDA thread is a fiber, which yields where it waits for others.
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>

#include "stand_in.h"

// Saves the callee-saved registers and the stack pointer in `from`, and resumes `to`.
// swapcontext would make a system call each time.
extern "C" void switch_stacks(void **from, void *to);
asm(R"(
    .text
    .hidden switch_stacks
    .globl switch_stacks
switch_stacks:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    pop %rax
    jmp *%rax
)");

namespace stand_in
{
Clock clock;
int running_thread = -1;
std::string last_fault;

namespace
{
constexpr size_t STACK_BYTES = 64 << 10;
constexpr int SAVED_REGISTERS = 6;

enum class State { READY, EXCHANGING, SYNCING_WARP, SYNCING_BLOCK, DONE };

struct Fiber {
    void *stack_pointer;
    Position position;
    State state;
    int barrier_line;
    unsigned mask;
    Word offered;
};

Fiber fibers[MAX_THREADS];
Exchange exchanges[MAX_THREADS]; // by the first thread of each group that has met
char *const stacks = (char *)mmap(nullptr, MAX_THREADS *STACK_BYTES, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
void *scheduler_stack_pointer;
const Launch *launch;
int thread_count;
CUresult status;

void yield(State state)
{
    Fiber &fiber = fibers[running_thread];
    fiber.state = state;
    switch_stacks(&fiber.stack_pointer, scheduler_stack_pointer);
}

void meet_in_warp(State state, unsigned mask)
{
    if (!(mask >> running_thread % WARP & 1))
        fault(CUDA_ERROR_LAUNCH_FAILED, "lane is not in its own mask");
    fibers[running_thread].mask = mask;
    yield(state);
}

void fiber_main()
{
    launch->entry->call(launch->arguments.data());
    yield(State::DONE);
}

void reset_fiber(unsigned thread, dim3 block)
{
    // Stacks are staggered so that their tops do not compete for the same cache sets.
    void **top = (void **)(stacks + (thread + 1) * STACK_BYTES - thread % 64 * 64) - 2;
    *top = (void *)fiber_main;
    const dim3 size = launch->block;
    const dim3 index{thread % size.x, thread / size.x % size.y, thread / size.x / size.y};
    fibers[thread] = {top - SAVED_REGISTERS, {index, block, size, launch->grid}, State::READY};
}

// Resumes the lanes that `thread` waits for, if all of them have arrived.
bool release_lanes(int thread)
{
    const int first = thread / WARP * WARP;
    const unsigned mask = fibers[thread].mask;
    const State state = fibers[thread].state;
    unsigned present = 0;
    for (int lane = 0; lane < std::min(WARP, thread_count - first); lane++) {
        const Fiber &fiber = fibers[first + lane];
        if (!(mask >> lane & 1) || fiber.state == State::DONE)
            continue;
        if (fiber.state != state || fiber.mask != mask)
            return false;
        present |= 1u << lane;
    }
    clock.now++;
    Exchange &exchange = exchanges[first + __builtin_ctz(mask)];
    exchange.greatest = exchange.ballot = 0;
    for (int lane = 0; lane < WARP; lane++) {
        exchange.values[lane] = ~Word(0); // an absent lane reads as NaN
        if (present >> lane & 1) {
            const Word value = exchange.values[lane] = fibers[first + lane].offered;
            exchange.greatest = std::max(exchange.greatest, value);
            exchange.ballot |= unsigned(value != 0) << lane;
            fibers[first + lane].state = State::READY;
            if (state == State::SYNCING_WARP) // shuffles and votes do not order memory
                clock.last_warp_sync[first + lane] = clock.now;
        }
    }
    return true;
}

// Runs a warp until none of its lanes can go on without other warps.
void run_warp(int first)
{
    const int end = std::min(first + WARP, thread_count);
    for (bool released = true; released;) {
        for (int thread = first; thread < end && !status; thread++)
            if (fibers[thread].state == State::READY) {
                running_thread = thread;
                switch_stacks(&scheduler_stack_pointer, fibers[thread].stack_pointer);
            }
        running_thread = -1;
        released = false;
        for (int thread = first; thread < end && !status; thread++)
            if (const State s = fibers[thread].state;
                s == State::EXCHANGING || s == State::SYNCING_WARP)
                released |= release_lanes(thread);
    }
}

// Returns whether any thread was waiting at a barrier.
bool release_block()
{
    int line = 0;
    for (int thread = 0; thread < thread_count && !status; thread++) {
        Fiber &fiber = fibers[thread];
        if (fiber.state == State::DONE)
            continue;
        if (fiber.state != State::SYNCING_BLOCK || (line && line != fiber.barrier_line))
            fault(CUDA_ERROR_LAUNCH_FAILED, "divergent barrier");
        line = fiber.barrier_line;
        fiber.state = State::READY;
    }
    clock.last_barrier = ++clock.now;
    return line && !status;
}

void run_block(dim3 block)
{
    clock.block_start = clock.last_barrier = ++clock.now;
    begin_block(*launch);
    for (int thread = 0; thread < thread_count; thread++)
        reset_fiber(thread, block);
    do {
        for (int first = 0; first < thread_count; first += WARP)
            run_warp(first);
    } while (release_block());
    tally_block();
}
} // namespace

CUresult run(const Launch &next)
{
    launch = &next;
    thread_count = next.block.x * next.block.y * next.block.z;
    status = CUDA_SUCCESS;
    clock.launch_start = ++clock.now;
    for (unsigned z = 0; z < next.grid.z; z++)
        for (unsigned y = 0; y < next.grid.y; y++)
            for (unsigned x = 0; x < next.grid.x && !status; x++)
                run_block({x, y, z});
    return status;
}

bool is_private(uintptr_t address)
{
    return address - uintptr_t(stacks) - running_thread * STACK_BYTES < STACK_BYTES ||
           address - uintptr_t(launch->arguments.data()) < launch->arguments.size() ||
           launch->library.holds(address, 1);
}

void fault(CUresult code, const char *what)
{
    const dim3 block = fibers[0].position.block;
    char text[300];
    snprintf(text, sizeof text, "%s in %s, block (%u, %u, %u), thread %d", what,
             launch->name.c_str(), block.x, block.y, block.z, running_thread);
    last_fault = text;
    status = code;
    if (running_thread >= 0)
        yield(State::DONE);
}
} // namespace stand_in

using namespace stand_in;

const Position *stand_in_position() { return &fibers[running_thread].position; }

void stand_in_sync_block(int line)
{
    fibers[running_thread].barrier_line = line;
    yield(State::SYNCING_BLOCK);
}

void stand_in_sync_warp(unsigned mask) { meet_in_warp(State::SYNCING_WARP, mask); }

const Exchange *stand_in_exchange(unsigned mask, Word value)
{
    fibers[running_thread].offered = value;
    meet_in_warp(State::EXCHANGING, mask);
    return &exchanges[running_thread / WARP * WARP + __builtin_ctz(mask)];
}
