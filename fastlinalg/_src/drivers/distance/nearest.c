/* The reduction that keeps each query's k nearest rows: in order or, if they are many, in a list
 * that is cut back to the best whenever it is full. */
#include "drivers/distance/neighbour_sort.h"
#include "drivers/distance/search.h"
#include "simd/bytes.h"

FL_DECLARE_VARIANTS(fl_selection, fl_selection_f32);
FL_DECLARE_VARIANTS(fl_selection, fl_selection_f64);

enum { FEWEST_LISTED = FL_MOST_SELECTED, MASKED = 64 };
enum { FEWEST_SELECTED_FROM = 6 };

typedef struct {
    neighbour *entries;
    ptrdiff_t count, k;
    neighbour worst; /* of the k; in a list, at the last cut */
    ptrdiff_t capacity;
    const fl_selection *select;
} neighbour_list;

static ptrdiff_t capacity_for(ptrdiff_t k) { return k + fl_max(fl_min(k, 1 << 18), k / 8); }

/* The query's k entries of OUT or INDICES. */
static fl_matrix results_of(const fl_query *query, fl_operand operand)
{
    const neighbour_list *best = query->state;
    return fl_submatrix(query->operands[operand], query->i, query->part * best->k);
}

static double start(const fl_reduction *reduction, const fl_query *query)
{
    neighbour_list *best = query->state;
    *best = (neighbour_list){.entries = (neighbour *)(best + 1),
                             .k = reduction->kept,
                             .worst = neighbour_at(NAN, PTRDIFF_MAX),
                             .capacity = capacity_for(reduction->kept),
                             .select = reduction->select};
    const fl_matrix distances = results_of(query, FL_OUT);
    const ptrdiff_t *indices = (const ptrdiff_t *)results_of(query, FL_INDICES).data;
    for (; reduction->first_index > 0 && best->count < best->k; best->count++)
        best->worst = best->entries[best->count] =
            neighbour_at(fl_distance_at(&distances, best->count), indices[best->count]);
    return distance_of(best->worst);
}

FL_INLINE void insert(neighbour_list *best, neighbour entry)
{
    if (!is_worse(best->worst, entry))
        return;
    neighbour *entries = best->entries;
    ptrdiff_t hole = best->count < best->k ? best->count++ : best->k - 1;
    for (; hole > 0 && is_worse(entries[hole - 1], entry); hole--)
        entries[hole] = entries[hole - 1];
    entries[hole] = entry;
    if (best->count == best->k)
        best->worst = entries[best->k - 1];
}

static double take(const fl_query *query, const fl_matrix *distances, ptrdiff_t count,
                   ptrdiff_t first, const ptrdiff_t *indices)
{
    const fl_matrix row = *distances;
    neighbour_list *state = query->state, best = *state;
    /* The first rows are inserted best first, which leaves nothing to move. Selection settles ties
     * by place, so it may drop rows only if that is the order of their indices. */
    const ptrdiff_t wanted = indices ? count : fl_min(count, best.k);
    int order[FL_SELECTION_ROOM];
    if (best.count == 0 && count >= FEWEST_SELECTED_FROM && wanted <= FL_MOST_SELECTED &&
        row.column_stride == fl_element_size(row.element) &&
        best.select->along(row.data, (int)count, (int)wanted, order))
        for (const int *j = order; j < order + wanted; j++)
            insert(&best,
                   neighbour_at(fl_distance_at(&row, *j), indices ? indices[*j] : first + *j));
    else
        for (ptrdiff_t j = 0; j < count; j++)
            insert(&best, neighbour_at(fl_distance_at(&row, j), indices ? indices[j] : first + j));
    state->count = best.count;
    state->worst = best.worst;
    return distance_of(best.worst);
}

static void finish(const fl_job *job, const fl_query *query, fl_worker *worker)
{
    (void)worker;
    const neighbour_list best = *(const neighbour_list *)query->state;
    const fl_matrix distances = results_of(query, FL_OUT);
    ptrdiff_t *indices = (ptrdiff_t *)results_of(query, FL_INDICES).data;
    for (ptrdiff_t rank = 0; rank < best.count; rank++) {
        fl_write_result(job, fl_submatrix(distances, 0, rank).data,
                        distance_of(best.entries[rank]));
        indices[rank] = best.entries[rank].index;
    }
}

static void cut(neighbour_list *list)
{
    fl_select_best(list->entries, list->count, list->k);
    list->worst = list->entries[list->k - 1];
    list->count = list->k;
}

static double take_into_list(const fl_query *query, const fl_matrix *distances, ptrdiff_t count,
                             ptrdiff_t first, const ptrdiff_t *indices)
{
    const fl_matrix row = *distances;
    neighbour_list *list = query->state;
    for (ptrdiff_t j = 0; j < count; j += MASKED) {
        const neighbour worst = list->worst;
        neighbour block[MASKED], *next = list->entries + list->count;
        uint64_t better = 0;
        for (ptrdiff_t i = fl_min(MASKED, count - j) - 1; i >= 0; i--) {
            block[i] =
                neighbour_at(fl_distance_at(&row, j + i), indices ? indices[j + i] : first + j + i);
            better = 2 * better + is_worse(worst, block[i]);
        }
        for (; better; better &= better - 1)
            *next++ = block[lowest_bit(better)];
        list->count = next - list->entries;
        if (list->count >= list->capacity)
            cut(list);
    }
    return distance_of(list->worst);
}

static void finish_list(const fl_job *job, const fl_query *query, fl_worker *worker)
{
    neighbour_list *list = query->state;
    if (fl_cancelled(worker))
        return;
    if (list->count > list->k)
        cut(list);
    fl_sort_best_first(list->entries, list->count, list->entries + list->k, worker);
    finish(job, query, worker);
}

fl_reduction fl_nearest_reduction(const fl_job *job, ptrdiff_t k, ptrdiff_t first_index)
{
    static const fl_selection *const selections[2][FL_ISA_COUNT] = {FL_VARIANTS(fl_selection_f64),
                                                                    FL_VARIANTS(fl_selection_f32)};
    const ptrdiff_t entries = k < FEWEST_LISTED ? k : capacity_for(k) + MASKED;
    const ptrdiff_t bytes =
        (ptrdiff_t)(sizeof(neighbour_list) + (size_t)entries * sizeof(neighbour));
    if (k >= FEWEST_LISTED)
        return (fl_reduction){k, bytes, start, take_into_list, finish_list, first_index, NULL};
    const fl_selection *select = selections[job->operands[FL_OUT].element == FL_FLOAT32][job->isa];
    return (fl_reduction){k, bytes, start, take, finish, first_index, select};
}

fl_status fl_nearest(fl_context *context, fl_job *job, ptrdiff_t k, ptrdiff_t parts,
                     ptrdiff_t first_index)
{
    const fl_reduction reduction = fl_nearest_reduction(job, k, first_index);
    return fl_search_exhaustively(context, job, &reduction, parts);
}
