/* Searching a k-d tree, by filter and refine. The walk prunes with a margin; what it cannot decide
 * is measured by the stream, so a distance has the same bits as in an exhaustive search. */
#include <float.h>
#include <stdlib.h>

#include "drivers/distance/repeats.h"
#include "drivers/distance/stream.h"
#include "drivers/distance/tree.h"
#include "simd/bytes.h"

enum { VISITS_PER_POLL = 1 << 10, FIRST_ROWS = 256 };

typedef struct {
    const fl_job *job;
    const fl_tree_kernels *kernels;
    fl_tree_search trees;
    fl_stream stream;
    fl_probe probe; /* but for the query's own fields */
    /* A distance d is a norm between reach(d) / spread - pad and reach(d) + pad, but for rounding.
     */
    double scale, spread, pad, margin, tiny;
    bool scans_all; /* points outside the leaves can be at a finite distance */

    fl_reduction reduction; /* for the nearest */
    double ceiling;
    ptrdiff_t first_rows[FIRST_ROWS], first_count; /* their positions, for infinite queries */
    fl_neighbour_lists lists;                      /* for a radius */
    bool pairs;
    size_t point, repeated_point, rows, state, scratch_bytes;
} tree_plan;

/* One query on its way. The callbacks get its first field. */
typedef struct {
    fl_probe probe;
    const tree_plan *plan;
    fl_worker *worker;
    ptrdiff_t itself; /* its position in the tree, or -1 */
    ptrdiff_t visits;
    ptrdiff_t repeated; /* the row of the last query whose neighbours were all at 0, or -1 */
    fl_query query;
    double bound;         /* or radius */
    ptrdiff_t place, end; /* in the lists */
    ptrdiff_t pending[FL_MOST_PENDING];
    double distances[FL_MOST_PENDING];
} walker;

/* The norm of the scaled differences, with the metric's own p, at a distance. */
static double reach(const tree_plan *plan, double distance)
{
    const fl_metric *metric = &plan->job->metric;
    distance *= metric->combine == FL_HALF ? 2 : 1;
    return plan->scale * (metric->root == metric->p ? distance : sqrt(distance));
}

static double outer_limit(const tree_plan *plan, double distance)
{
    const double norm = reach(plan, distance + plan->tiny) * plan->margin + plan->pad;
    const double limit = plan->probe.norm == FL_SQUARE ? norm * norm : norm;
    const double largest = plan->job->metric.single ? FLT_MAX : DBL_MAX;
    return limit < largest / 2 ? limit + 2 * (plan->job->metric.single ? FLT_MIN : DBL_MIN)
                               : INFINITY;
}

static double inner_limit(const tree_plan *plan, double distance)
{
    const double norm =
        reach(plan, fmax(0, distance - plan->tiny)) / plan->margin / plan->spread - plan->pad;
    const double limit = plan->probe.norm == FL_SQUARE ? norm * fabs(norm) : norm;
    const bool single = plan->job->metric.single;
    const double underflow = (double)plan->probe.tree->width * (single ? FLT_MIN : DBL_MIN);
    return fmin(limit - underflow, single ? FLT_MAX : DBL_MAX);
}

/* Returns the distances to a few points, in the result's type. */
static fl_matrix measure(walker *own, const ptrdiff_t positions[], ptrdiff_t count)
{
    const tree_plan *plan = own->plan;
    const fl_job *job = plan->job;
    const fl_element element = job->operands[FL_OUT].element;
    const fl_matrix out = {(char *)own->distances, 0, element == FL_FLOAT32 ? 4 : 8, element};
    const fl_matrix rows =
        fl_working_matrix(job, fl_scratch(own->worker, plan->rows), job->metric.width);
    plan->kernels->gather(own->probe.tree, positions, count, rows.data);
    fl_stream_into(&plan->stream, fl_working_matrix(job, (void *)own->probe.point, 0), rows, count,
                   out, own->worker);
    return out;
}

static bool is_cancelled(walker *own)
{
    if (++own->visits % VISITS_PER_POLL || !fl_cancelled(own->worker))
        return false;
    own->visits--;
    own->probe.outer = -1;
    return true;
}

/* Lists the positions whose bits are set. */
FL_INLINE ptrdiff_t list_positions(ptrdiff_t first, uint32_t bits, ptrdiff_t positions[])
{
    ptrdiff_t count = 0;
    for (; bits; bits &= bits - 1)
        positions[count++] = first + lowest_bit(bits);
    return count;
}

/* The points of a leaf that this query may have. */
static uint32_t admitted(const walker *own, ptrdiff_t first)
{
    const ptrdiff_t itself = own->itself - first, before = own->probe.first - first;
    if (before > 0)
        return before < FL_LEAF ? UINT32_MAX << before : 0;
    return itself >= 0 && itself < FL_LEAF ? ~((uint32_t)1 << itself) : UINT32_MAX;
}

/* Visits a range of positions as if all were near. */
static void visit_all(walker *own, ptrdiff_t first, ptrdiff_t end, bool inside)
{
    for (; first < end && own->probe.outer >= 0; first += FL_LEAF) {
        const uint32_t present = UINT32_MAX >> (FL_LEAF - fl_min(FL_LEAF, end - first));
        own->probe.visit_leaf(&own->probe, first, present, inside ? present : 0);
    }
}

static void offer(walker *own, const fl_matrix *distances, ptrdiff_t count, ptrdiff_t first,
                  const ptrdiff_t indices[])
{
    const tree_plan *plan = own->plan;
    own->bound = plan->reduction.take(&own->query, distances, count, first, indices);
    if (own->bound < INFINITY)
        own->probe.outer = fmin(own->probe.outer, outer_limit(plan, own->bound));
}

static void offer_pending(fl_probe *probe)
{
    walker *own = (walker *)probe;
    ptrdiff_t count = 0, *positions = own->pending;
    for (ptrdiff_t i = 0; i < probe->pending_count; i++) {
        positions[count] = positions[i];
        count += positions[i] != own->itself;
    }
    probe->pending_count = 0;
    if (count == 0 || is_cancelled(own))
        return;
    const fl_matrix distances = measure(own, positions, count);
    for (ptrdiff_t i = 0; i < count; i++)
        positions[i] = probe->tree->indices[positions[i]];
    offer(own, &distances, count, 0, positions);
}

static void offer_leaf(fl_probe *probe, ptrdiff_t first, uint32_t near, uint32_t inside)
{
    (void)inside;
    probe->pending_count = list_positions(first, near, probe->pending);
    offer_pending(probe);
}

/* Offers the first of many points at one distance: those of `indices`, or else from 0 on. */
static void offer_equal(walker *own, fl_matrix distance, const ptrdiff_t indices[], ptrdiff_t count,
                        ptrdiff_t itself)
{
    const bool has_itself = itself >= 0 && itself < count;
    count = fl_min(count, own->plan->reduction.kept + has_itself);
    const ptrdiff_t before = has_itself ? fl_min(itself, count) : count;
    distance.column_stride = 0;
    offer(own, &distance, before, 0, indices);
    if (before < count)
        offer(own, &distance, count - before - 1, before + 1,
              indices ? indices + before + 1 : NULL);
}

static void offer_node(fl_probe *probe, ptrdiff_t first, ptrdiff_t count, bool inside)
{
    walker *own = (walker *)probe;
    (void)inside;
    if (!is_cancelled(own))
        offer_equal(own, measure(own, &first, 1), probe->tree->indices + first, count,
                    own->itself - first);
}

/* A point that is repeated very often lies in many leaves, all of which tie. So a query that equals
 * the last such one takes its neighbours, and in one set that query too, instead of walking. */
static bool offer_repeated(walker *own)
{
    const tree_plan *plan = own->plan;
    const fl_job *job = plan->job;
    const ptrdiff_t k = plan->reduction.kept;
    if (own->repeated < 0)
        return false;
    const void *repeated = fl_scratch(own->worker, plan->repeated_point);
    for (ptrdiff_t c = 0; c < job->metric.width; c++) /* by value, since zeros have two signs */
        if (fl_read_real(job, fl_real_at(job, own->probe.point, c)) !=
            fl_read_real(job, fl_real_at(job, repeated, c)))
            return false;
    const fl_matrix zeros = fl_submatrix(job->operands[FL_OUT], own->repeated, 0);
    const ptrdiff_t *indices = fl_row(&job->operands[FL_INDICES], own->repeated);
    for (ptrdiff_t j = 0; job->same_rows && j < k; j++)
        if (indices[j] == own->query.i)
            return false;
    offer(own, &zeros, k, 0, indices);
    if (job->same_rows)
        offer(own, &zeros, 1, 0, &own->repeated);
    return true;
}

static void remember_if_repeated(walker *own)
{
    const tree_plan *plan = own->plan;
    const fl_job *job = plan->job;
    const fl_matrix found = fl_submatrix(job->operands[FL_OUT], own->query.i, 0);
    if (fl_distance_at(&found, plan->reduction.kept - 1) != 0)
        return;
    own->repeated = own->query.i;
    memcpy(fl_scratch(own->worker, plan->repeated_point), own->probe.point,
           (size_t)(job->metric.width * job->kernels->size));
}

/* A query with an infinity keeps the first rows whose distance is not NaN. Returns false, having
 * started again, if those are not among the very first. */
static bool offer_first_rows(walker *own)
{
    const tree_plan *plan = own->plan;
    for (ptrdiff_t i = 0; i < plan->first_count && isnan(own->bound); i += FL_FANOUT) {
        own->probe.pending_count = fl_min(FL_FANOUT, plan->first_count - i);
        memcpy(own->pending, plan->first_rows + i,
               (size_t)own->probe.pending_count * sizeof *own->pending);
        offer_pending(&own->probe);
    }
    if (!isnan(own->bound))
        return true;
    own->bound = plan->reduction.start(&plan->reduction, &own->query);
    return false;
}

/* `least` is that of fl_least_distance. */
static void find_nearest(walker *own, bool is_regular, double least)
{
    const tree_plan *plan = own->plan;
    const fl_tree *tree = own->probe.tree;
    own->bound = plan->reduction.start(&plan->reduction, &own->query);
    own->probe.pending = own->pending;
    for (fl_operand results = FL_OUT; results <= FL_INDICES; results++)
        for (ptrdiff_t j = 0; j < fl_min(plan->reduction.kept + 7, FL_MOST_RANKED); j += 8)
            FL_PREFETCH(fl_submatrix(plan->job->operands[results], own->query.i, j).data);
    if (isnan(least)) {
        offer_equal(own, measure(own, &(ptrdiff_t){0}, 1), NULL, tree->count,
                    own->itself < 0 ? -1 : own->query.i);
    } else if (!(isinf(least) ? offer_first_rows(own) : offer_repeated(own))) {
        is_regular ? plan->kernels->walk(&own->probe) : visit_all(own, 0, tree->regular, false);
        offer_pending(&own->probe);
        if (plan->scans_all || !isfinite(own->bound))
            visit_all(own, tree->regular, tree->count, false);
    }
    plan->reduction.finish(plan->job, &own->query, own->worker);
    if (is_regular && own->probe.outer >= 0)
        remember_if_repeated(own);
    if (plan->trees.leaves)
        plan->trees.leaves[own->query.i] = own->probe.leaves;
}

static void list_leaf(fl_probe *probe, ptrdiff_t first, uint32_t near, uint32_t inside)
{
    walker *own = (walker *)probe;
    const uint32_t wanted = admitted(own, first);
    if (is_cancelled(own))
        return;
    if (near & ~inside & wanted) {
        ptrdiff_t positions[FL_LEAF];
        const ptrdiff_t count = list_positions(first, near & ~inside & wanted, positions);
        const fl_matrix distances = measure(own, positions, count);
        for (ptrdiff_t i = 0; i < count; i++)
            inside |= (uint32_t)(fl_distance_at(&distances, i) <= own->bound)
                      << (positions[i] - first);
    }
    const ptrdiff_t count = count_bits(inside & wanted);
    if (count > 0 && own->place + count <= own->end)
        list_positions(first, inside & wanted, own->plan->lists.indices + own->place);
    own->place += count;
}

static void list_node(fl_probe *probe, ptrdiff_t first, ptrdiff_t count, bool inside)
{
    walker *own = (walker *)probe;
    const ptrdiff_t end = first + count;
    if (!inside) {
        const fl_matrix distance = measure(own, &first, 1);
        if (!(fl_distance_at(&distance, 0) <= own->bound))
            return;
    }
    first = fl_max(first, probe->first);
    if (own->place < own->end)
        visit_all(own, first, end, true);
    else
        own->place += end - first - (first <= own->itself && own->itself < end);
}

/* Turns the positions in a query's list into what the lists are to hold. */
static void finish_list(walker *own, ptrdiff_t begin)
{
    const tree_plan *plan = own->plan;
    const ptrdiff_t *indices = own->probe.tree->indices, i = own->query.i;
    ptrdiff_t *list = plan->lists.indices + begin;
    const ptrdiff_t count = own->end - begin;
    for (ptrdiff_t j = 0; plan->lists.distances && j < count && !is_cancelled(own); j += FL_LEAF) {
        const ptrdiff_t some = fl_min(FL_LEAF, count - j);
        const fl_matrix distances = measure(own, list + j, some);
        memcpy(plan->lists.distances + (begin + j) * distances.column_stride, distances.data,
               (size_t)(some * distances.column_stride));
    }
    for (ptrdiff_t j = count - 1; j >= 0; j--) {
        const ptrdiff_t other = indices[list[j]];
        if (plan->pairs) {
            list[2 * j] = fl_min(i, other);
            list[2 * j + 1] = fl_max(i, other);
        } else {
            list[j] = other;
        }
    }
}

static void find_within(walker *own, bool is_regular, double least)
{
    const tree_plan *plan = own->plan;
    const fl_tree *tree = own->probe.tree;
    const fl_matrix radius = fl_submatrix(plan->job->operands[FL_OUT], own->query.i, 0);
    ptrdiff_t *room = fl_row(&plan->job->operands[FL_INDICES], own->query.i);
    /* Pairs take two entries each, so their positions are listed in the first half of the room. */
    const ptrdiff_t begin = own->place = room[0] << plan->pairs;
    own->end = begin + room[1] - room[0];
    own->bound = fl_distance_at(&radius, 0);
    if (!(own->bound >= least))
        return;
    own->probe.first = plan->pairs ? own->itself + 1 : 0;
    own->probe.outer = outer_limit(plan, own->bound);
    own->probe.inner = inner_limit(plan, own->bound);
    is_regular ? plan->kernels->walk(&own->probe) : visit_all(own, 0, tree->regular, false);
    if (plan->scans_all || isinf(own->bound))
        visit_all(own, tree->regular, tree->count, false);
    if (own->place == own->end && own->end > begin && own->probe.outer >= 0)
        finish_list(own, begin);
    room[0] += own->place - begin;
}

static void search_task(const void *argument, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const tree_plan *plan = argument;
    const fl_job *job = plan->job;
    const fl_tree *queries = plan->trees.queries;
    void *point = fl_scratch(worker, plan->point);
    walker own = {.plan = plan, .worker = worker, .repeated = -1};
    for (ptrdiff_t position = begin; position < end && own.probe.outer >= 0; position++) {
        plan->kernels->gather(queries, &position, 1, point);
        own.probe = plan->probe;
        own.probe.point = point;
        own.itself = job->same_rows ? position : -1;
        own.query = (fl_query){job->operands, queries->indices[position], 0,
                               fl_scratch(worker, plan->state)};
        const bool is_regular = position < queries->regular;
        const double least =
            is_regular ? 0 : fl_least_distance(job, fl_working_matrix(job, point, 0));
        (plan->probe.kept ? find_nearest : find_within)(&own, is_regular, least);
    }
}

/* A power of two that keeps the squares of typical differences in range. */
static double common_scale(const tree_plan *plan)
{
    const fl_job *job = plan->job;
    const fl_tree *tree = plan->probe.tree;
    const ptrdiff_t middle = tree->regular / 2, step = fl_min(FL_LEAF, middle);
    double typical = 0;
    for (ptrdiff_t k = 0; step > 0 && k < tree->width; k++) {
        const void *at = fl_real_at(job, tree->columns, k * tree->stride + middle);
        const double gap = fl_read_real(job, at) - fl_read_real(job, fl_real_at(job, at, -step));
        typical = fmax(typical, fabs(gap) * fl_column_scale(job, k));
    }
    const int limit = job->metric.single ? 24 : 256,
              exponent = typical > 0 && isfinite(typical) ? ilogb(typical) : 0;
    return abs(exponent) < limit ? 1
                                 : ldexp(1, (int)-fl_max(-3 * limit, fl_min(exponent, 3 * limit)));
}

/* Chooses the norm that the walk takes: the metric's own, or for another p the next one below. */
static void plan_filter(tree_plan *plan, void *scales, void *periods)
{
    const fl_job *job = plan->job;
    const fl_metric *metric = &job->metric;
    const double p = metric->term == FL_LARGEST ? INFINITY : metric->p, own = p <= 1   ? 1
                                                                              : p <= 2 ? 2
                                                                                       : INFINITY;
    const bool single = metric->single || job->operands[FL_OUT].element == FL_FLOAT32;
    const double epsilon = metric->single ? FLT_EPSILON : DBL_EPSILON;
    plan->probe.norm = p <= 1 ? FL_ABS : p <= 2 ? FL_SQUARE : FL_LARGEST;
    plan->probe.scales = scales;
    plan->probe.periods = metric->box ? periods : NULL;
    plan->scale = common_scale(plan);
    plan->spread = p == own ? 1 : pow((double)metric->width, 1 / p - 1 / own);
    plan->margin = 1 + ((single ? 1e-4 : 1e-11) + (double)metric->width * epsilon) / fmin(1, p);
    plan->tiny = single ? FLT_MIN : DBL_MIN;
    plan->scans_all = plan->probe.tree->has_huge || (metric->term == FL_LARGEST && metric->weights);
    for (ptrdiff_t k = 0; k < metric->width; k++) {
        const double scale = plan->scale * fl_column_scale(job, k);
        const double period = metric->box ? fl_read_real(job, fl_real_at(job, metric->box, k)) : 0;
        fl_write_real(job, fl_real_at(job, scales, k), scale);
        fl_write_real(job, fl_real_at(job, periods, k), period > 0 ? period : INFINITY);
        plan->pad += 4 * epsilon * period * scale; /* the rounding of a difference across the box */
    }

    /* With a square, (a + b)^2 <= (1 + e) a^2 + (1 + 1 / e) b^2 for any small e. */
    const double stretch = plan->spread * plan->margin * plan->margin * plan->margin;
    const double floor = (double)metric->width * (metric->single ? FLT_MIN : DBL_MIN);
    const bool is_square = plan->probe.norm == FL_SQUARE;
    plan->probe.factor = is_square ? stretch * stretch * (1 + 1e-6) : stretch;
    plan->probe.offset = (4e6 * outer_limit(plan, 0) + floor) * plan->probe.factor;
    /* Distances that overflow the result's type all tie. */
    plan->probe.most = inner_limit(plan, (single ? FLT_MAX : DBL_MAX) / 2);
    plan->probe.outer = outer_limit(plan, plan->ceiling);
}

static fl_status run(fl_context *context, fl_job *job, const fl_tree_search *search,
                     tree_plan *plan, double visited)
{
    const ptrdiff_t row_bytes = job->metric.width * job->kernels->size;
    plan->job = job;
    plan->kernels = fl_tree_kernels_for(job);
    plan->trees = *search;
    plan->probe.tree = search->tree;
    plan->stream = fl_plan_stream(job, true, FL_MOST_PENDING, &plan->scratch_bytes);
    plan->point = fl_reserve(&plan->scratch_bytes, row_bytes);
    plan->repeated_point = fl_reserve(&plan->scratch_bytes, row_bytes);
    plan->rows = fl_reserve(&plan->scratch_bytes, FL_MOST_PENDING * row_bytes);
    plan->state = fl_reserve(&plan->scratch_bytes, plan->reduction.state_bytes);
    char *rows = fl_allocate((size_t)(2 * row_bytes));
    if (!rows)
        return FL_NO_MEMORY;
    plan_filter(plan, rows, rows + row_bytes);
    const double cycles =
        (600 + 60 * visited) * (1 + (double)(job->metric.width * job->metric.width) / 32);
    const fl_status status =
        fl_parallel_for(context, &(fl_loop){search_task, plan, search->queries->count, cycles,
                                            plan->scratch_bytes});
    fl_free(rows);
    return status;
}

fl_status fl_nearest_in_tree(fl_context *context, fl_job *job, const fl_tree_search *search,
                             ptrdiff_t k, double ceiling)
{
    tree_plan plan = {.probe = {.kept = k + job->same_rows,
                                .visit_leaf = offer_leaf,
                                .visit_node = offer_node,
                                .flush = offer_pending},
                      .reduction = fl_nearest_reduction(job, k, 0),
                      .ceiling = ceiling};
    const fl_tree *tree = search->tree;
    if (search->queries->regular < search->queries->count)
        plan.first_count = fl_min(FIRST_ROWS, tree->count);
    for (ptrdiff_t position = 0; plan.first_count && position < tree->count; position++)
        if (tree->indices[position] < FIRST_ROWS)
            plan.first_rows[tree->indices[position]] = position;
    return run(context, job, search, &plan, (double)k);
}

fl_status fl_within_tree(fl_context *context, fl_job *job, const fl_tree_search *search,
                         const fl_neighbour_lists *lists, bool pairs)
{
    tree_plan plan = {.ceiling = INFINITY,
                      .probe = {.visit_leaf = list_leaf, .visit_node = list_node},
                      .lists = *lists,
                      .pairs = pairs};
    return run(context, job, search, &plan, 10);
}
