#define _POSIX_C_SOURCE 200809L

#include "runtime/parallel.h"

#include <math.h>
#include <time.h>

#include "runtime/scratch.h"

#ifdef _OPENMP
#include <omp.h>
#ifdef _WIN32
#include <windows.h>
#else
#include <pthread.h>
#endif
#endif

/* About a millisecond: often enough to poll, and too long for its overhead to show. */
static const double CYCLES_PER_RANGE = 3e6;
static const double POLL_SECONDS = 0.05;
enum { RANGES_PER_THREAD = 8, MAX_RANGES = 1 << 22, MAX_TURNS = 1 << 16 };

typedef struct fl_team {
    fl_context *context;
    const fl_loop *loop;
    ptrdiff_t range_items;
    int ranges;
    char *scratch;
    size_t scratch_stride;
    bool polled;
    volatile int cancelled, finished_ranges, finished_threads;
} fl_team;

bool fl_cancelled(fl_worker *worker)
{
    fl_team *team = worker->team;
    fl_context *context = team->context;
    if (worker->index == 0 && context->interrupted && !team->cancelled) {
        const double now = fl_seconds();
        if (fabs(now - context->last_poll) >= POLL_SECONDS) {
            const int done = (int)fl_min(team->finished_ranges, team->ranges - 1);
            team->cancelled = context->interrupted((double)done / team->ranges);
            team->polled = true;
            context->last_poll = fl_seconds();
        }
    }
    return team->cancelled;
}

static void run_range(fl_worker *worker, int range)
{
    fl_team *team = worker->team;
    const fl_loop *loop = team->loop;
    const ptrdiff_t begin = range * team->range_items;
    if (team->ranges == 1 || !fl_cancelled(worker))
        loop->task(loop->job, begin, fl_min(begin + team->range_items, loop->items), worker);
#ifdef _OPENMP
#pragma omp atomic
#endif
    team->finished_ranges++;
}

static fl_worker worker_of(fl_team *team, int index)
{
    return (fl_worker){team->scratch + (size_t)index * team->scratch_stride, index, team};
}

static void run_serially(fl_team *team)
{
    fl_worker worker = worker_of(team, 0);
    for (int range = 0; range < team->ranges; range++)
        run_range(&worker, range);
}

#ifdef _OPENMP

/* In OpenMP's barrier the calling thread would be deaf to Ctrl-C while others finish long items. */
static void poll_until_finished(fl_worker *worker, int threads)
{
    const double start = fl_seconds();
    while (worker->team->finished_threads < threads && !fl_cancelled(worker)) {
        if (fabs(fl_seconds() - start) < 2e-3)
            continue;
#ifdef _WIN32
        Sleep(1);
#else
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
#endif
    }
}

double fl_run_in_parallel(fl_team *team, int threads)
{
    double work = 0;
    const bool long_items = team->loop->item_cycles > 10 * CYCLES_PER_RANGE;
    /* A cancelled loop must still take all its turns, and each costs 200 ns in LLVM's OpenMP. */
    const int step = (int)fl_ceil_div(team->ranges, MAX_TURNS);
#pragma omp parallel num_threads(threads) reduction(+ : work)
    {
        const double start = fl_seconds();
        fl_worker worker = worker_of(team, omp_get_thread_num());
        int first;
#pragma omp for schedule(dynamic) nowait
        for (first = 0; first < team->ranges; first += step) {
            const int end = (int)fl_min(first + step, team->ranges);
            for (int range = first; range < end && !team->cancelled; range++)
                run_range(&worker, range);
        }
        work += fl_seconds() - start;
        if (long_items) {
#pragma omp atomic
            team->finished_threads++;
            if (worker.index == 0)
                poll_until_finished(&worker, omp_get_num_threads());
        }
    }
    return work;
}

bool fl_has_openmp(void) { return true; }
int fl_openmp_threads(void) { return omp_get_max_threads(); }
int fl_openmp_processors(void) { return omp_get_num_procs(); }

#else

double fl_run_in_parallel(fl_team *team, int threads)
{
    (void)threads;
    run_serially(team);
    return 0;
}

bool fl_has_openmp(void) { return false; }
int fl_openmp_threads(void) { return 1; }
int fl_openmp_processors(void) { return 1; }

#endif

int fl_threads_for(const fl_context *context, double cycles)
{
    const double useful = cycles / context->thresholds.cycles_per_thread;
    if (useful < 2 || cycles < context->thresholds.serial_cycles)
        return 1;
    return useful < context->threads ? (int)useful : context->threads;
}

static void run_team(fl_team *team, int threads, double cycles)
{
    fl_pace *pace = cycles >= FL_FEWEST_TEAM_CYCLES ? team->context->pace : NULL;
    const double start = pace ? fl_seconds() : 0;
    double work = 0;
    if (threads == 1)
        run_serially(team);
    else
        work = team->context->run_in_parallel(team, threads);
    if (pace) {
        const double end = fl_seconds();
        fl_note_loop(pace, start, end, cycles);
        if (threads > 1)
            fl_note_team(pace, start, end, work);
    }
}

fl_status fl_parallel_for(fl_context *context, const fl_loop *loop)
{
    if (loop->items <= 0)
        return FL_OK;
    const double cycles = (double)loop->items * loop->item_cycles;
    const int threads = (int)fl_min(fl_threads_for(context, cycles), loop->items);
    const ptrdiff_t ranges = cycles < MAX_RANGES * CYCLES_PER_RANGE
                                 ? 1 + (ptrdiff_t)(cycles / CYCLES_PER_RANGE)
                                 : MAX_RANGES;

    fl_team team = {.context = context, .loop = loop};
    team.range_items =
        fl_ceil_div(loop->items, fl_max(ranges, threads > 1 ? threads * RANGES_PER_THREAD : 1));
    team.ranges = (int)fl_ceil_div(loop->items, team.range_items);
    if (loop->scratch_bytes > (size_t)(PTRDIFF_MAX / 2 / threads))
        return FL_NO_MEMORY;
    fl_reserve(&team.scratch_stride, (ptrdiff_t)loop->scratch_bytes);
    team.scratch = fl_allocate(team.scratch_stride * (size_t)threads);
    if (!team.scratch)
        return FL_NO_MEMORY;

    run_team(&team, threads, cycles);
    fl_free(team.scratch);
    if (team.polled && !team.cancelled)
        team.cancelled = context->interrupted(1);
    return team.cancelled ? FL_INTERRUPTED : FL_OK;
}

#ifdef FL_HAVE_OMP_PAUSE

/* Both processes start new threads on demand afterwards. A hard pause would hang LLVM's libomp. */
static void dismiss_threads(void) { omp_pause_resource_all(omp_pause_soft); }

void fl_prepare_for_fork(void) { pthread_atfork(dismiss_threads, NULL, NULL); }

#else

void fl_prepare_for_fork(void) {}

#endif
