#include "drivers/indexing/deal.h"

enum { BLOCK = 1024 };
static const double CYCLES_PER_OFFSET = 8;

typedef struct {
    fl_isa isa;
    const fl_transfer *transfer;
    int owners, granule_bits;
    ptrdiff_t first, end;
    fl_deck *decks;
    volatile bool *invalid;
} deal_job;

/* A counting sort. */
static bool fill_deck(deal_job job, ptrdiff_t first, fl_deck *deck)
{
    const ptrdiff_t length = fl_min(FL_DECK_LENGTH, job.end - first);
    ptrdiff_t work[FL_WORK_BYTES(BLOCK) / sizeof(ptrdiff_t)];
    int next[FL_MAX_OWNERS] = {0};
    for (ptrdiff_t done = 0; done < length; done += BLOCK) {
        const ptrdiff_t count = fl_min(BLOCK, length - done);
        if (fl_select(job.isa, &job.transfer->selection, first + done, count, deck->unsorted + done,
                      work) < 0)
            return false;
        for (ptrdiff_t i = done; i < done + count; i++) {
            const uint32_t hash =
                (uint32_t)((uint64_t)deck->unsorted[i] >> job.granule_bits) * 0x9e3779b9;
            next[deck->owners[i] = (uint8_t)((uint64_t)hash * (uint64_t)job.owners >> 32)]++;
        }
    }
    deck->starts[0] = 0;
    for (int k = 0; k < job.owners; k++) {
        deck->starts[k + 1] = deck->starts[k] + next[k];
        next[k] = deck->starts[k];
    }
    for (ptrdiff_t done = 0; done < length; done += BLOCK) {
        const ptrdiff_t count = fl_min(BLOCK, length - done);
        fl_view_offsets(&job.transfer->dense_slices, first + done, count, work);
        for (ptrdiff_t i = 0; i < count; i++) {
            const int place = next[deck->owners[done + i]]++;
            deck->offsets[place] = deck->unsorted[done + i];
            deck->dense_offsets[place] = work[i];
        }
    }
    return true;
}

static void fill_decks(const void *data, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    (void)worker;
    const deal_job *job = data;
    for (ptrdiff_t i = begin; i < end; i++)
        if (!fill_deck(*job, job->first + i * FL_DECK_LENGTH, &job->decks[i]))
            *job->invalid = true;
}

fl_status fl_deal(fl_context *context, const fl_transfer *transfer, int owners, int granule_bits,
                  ptrdiff_t first, ptrdiff_t count, fl_deck decks[], volatile bool *invalid)
{
    const deal_job job = {context->isa, transfer,      owners, granule_bits,
                          first,        first + count, decks,  invalid};
    const fl_loop loop = {fill_decks, &job, fl_ceil_div(count, FL_DECK_LENGTH),
                          FL_DECK_LENGTH * CYCLES_PER_OFFSET, 0};
    return fl_parallel_for(context, &loop);
}
