// Counts the 128-byte segments that warps touch, which shows whether their accesses coalesce.
// The lanes of a warp are taken to run an instruction together the n-th time that each reaches it.
#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include "stand_in.h"

namespace stand_in
{
bool is_counting_traffic;

namespace
{
constexpr uintptr_t SEGMENT_BYTES = 128;

struct Traffic {
    uint64_t requests, segments;
};

struct Site {
    unsigned visits[WARP];
    std::vector<std::vector<uintptr_t>> segments; // by visit
};

std::map<std::tuple<uintptr_t, int, const void *>, Site> sites; // allocation, warp, instruction
std::map<uintptr_t, Traffic> totals;
} // namespace

void note_access(uintptr_t allocation, const void *instruction, uintptr_t address)
{
    Site &site = sites[{allocation, running_thread / WARP, instruction}];
    const unsigned visit = site.visits[running_thread % WARP]++;
    if (visit == site.segments.size())
        site.segments.emplace_back();
    auto &touched = site.segments[visit];
    if (!std::count(touched.begin(), touched.end(), address / SEGMENT_BYTES))
        touched.push_back(address / SEGMENT_BYTES);
}

void tally_block()
{
    for (const auto &[key, site] : sites)
        for (const auto &touched : site.segments) {
            Traffic &total = totals[std::get<0>(key)];
            total.requests++;
            total.segments += touched.size();
        }
    sites.clear();
}
} // namespace stand_in

// Tests call these through ctypes.
extern "C" void stand_in_count_traffic(bool enabled)
{
    stand_in::is_counting_traffic = enabled;
    stand_in::totals.clear();
}

extern "C" double stand_in_segments_per_request(uintptr_t address)
{
    const auto total = stand_in::totals[stand_in::find_allocation(address, 1)->span.start];
    return double(total.segments) / total.requests;
}
