#include "runtime/pace.h"

#include <math.h>
#include <time.h>

static const double CYCLES_PER_SECOND = 3e9;
static const double CYCLES_PER_SLEEPING_THREAD = 120e3;
/* A streak of this many cycles, with no longer gap, repays waking a team and keeps it awake. */
static const double STREAK_CYCLES = 1e6, STREAK_GAP = 100e-6;
/* Enough to forgive a thread that lost one time slice. */
static const double MOST_DEBT = 6e-3;
/* Beyond that debt, loops of a few times the loss run serially for about as long. That loss can be
 * an accident; if another follows soon, the pause is so long that trying again costs little. */
static const double SERIAL_LENGTHS = 4, REPEAT_LENGTHS = 10, REPEATED_PAUSE_LENGTHS = 120;
static const double LONGEST_PAUSE = 0.5;

double fl_seconds(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* The clock can be set back, so each interval is checked at both ends. */
static bool within(double seconds, double most) { return seconds >= 0 && seconds <= most; }

fl_thresholds fl_thresholds_at(const fl_pace *pace, double now)
{
    fl_thresholds thresholds = {CYCLES_PER_SLEEPING_THREAD, 0};
    if (!pace)
        return (fl_thresholds){FL_FEWEST_TEAM_CYCLES / 2, 0};
    if (pace->streak_cycles >= STREAK_CYCLES && within(now - pace->last_end, STREAK_GAP))
        thresholds.cycles_per_thread = FL_FEWEST_TEAM_CYCLES / 2;
    if (within(pace->serial_until - now, LONGEST_PAUSE))
        thresholds.serial_cycles = pace->serial_cycles;
    return thresholds;
}

void fl_note_loop(fl_pace *pace, double start, double end, double cycles)
{
    const bool continues = within(start - pace->last_end, STREAK_GAP);
    pace->streak_cycles = continues ? pace->streak_cycles + cycles : 0;
    pace->last_end = end;
}

void fl_note_team(fl_pace *pace, double start, double end, double work)
{
    const double loss = end - start - work, debt = fmax(pace->debt + loss, 0);
    pace->debt = fmin(debt, MOST_DEBT);
    if (debt > MOST_DEBT) {
        const bool repeated = within(start - pace->serial_until, REPEAT_LENGTHS * loss);
        const double pause = (repeated ? REPEATED_PAUSE_LENGTHS : SERIAL_LENGTHS) * loss;
        pace->serial_cycles = SERIAL_LENGTHS * loss * CYCLES_PER_SECOND;
        pace->serial_until = end + fmin(pause, LONGEST_PAUSE);
    }
}
