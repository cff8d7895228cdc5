/* Sorting offsets by their owners, for teams so large that each should not read every index. */
#ifndef FL_INDEXING_DEAL_H
#define FL_INDEXING_DEAL_H

#include "drivers/indexing/transfer.h"

enum { FL_MAX_OWNERS = 256, FL_DECK_LENGTH = 8 << 10 };

/* The offsets of consecutive positions. Those of owner k are entries [starts[k], starts[k + 1]),
 * in their old order. */
typedef struct {
    ptrdiff_t offsets[FL_DECK_LENGTH], dense_offsets[FL_DECK_LENGTH];
    int starts[FL_MAX_OWNERS + 1];
    /* Before the sort. An update must not run out of memory once it has begun, so they are here. */
    ptrdiff_t unsorted[FL_DECK_LENGTH];
    uint8_t owners[FL_DECK_LENGTH];
} fl_deck;

/* Fills as many decks as `count` positions from `first` on need. An owner has granules of
 * 2^granule_bits bytes. Sets `*invalid` if an index is out of range. */
fl_status fl_deal(fl_context *context, const fl_transfer *transfer, int owners, int granule_bits,
                  ptrdiff_t first, ptrdiff_t count, fl_deck decks[], volatile bool *invalid);

#endif
