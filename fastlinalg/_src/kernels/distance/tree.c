/* The kernels of the k-d tree: a block partition for building it, as in Edelkamp and Weiss's
 * BlockQuicksort, and the depth-first search of Friedman, Bentley and Finkel. */
#include "kernels/distance/tree.h"

#include "kernels/distance/ranks.h"
#include "simd/bytes.h"

enum { BLOCK = 256, GROUP_VECS = FL_FANOUT / VEC_LANES, LEAF_VECS = FL_LEAF / VEC_LANES };

FL_INLINE real *column_of(const fl_tree *tree, ptrdiff_t axis)
{
    return (real *)tree->columns + axis * tree->stride;
}

static bool bounds(const fl_tree *tree, ptrdiff_t begin, ptrdiff_t end, void *low, void *high)
{
    const bool is_short = end - begin < VEC_LANES;
    bool regular = true;
    for (ptrdiff_t k = 0; k < tree->width; k++) {
        const real *column = column_of(tree, k);
        vec least = vec_splat(column[begin]), most = least;
        mask nan = vec_isnan(least);
        for (ptrdiff_t i = begin; i < end; i += is_short ? 1 : VEC_LANES) {
            /* The last vector overlaps the one before it. */
            const vec a =
                is_short ? vec_splat(column[i]) : vec_load(column + fl_min(i, end - VEC_LANES));
            least = vec_min(least, a);
            most = vec_max(most, a);
            nan = mask_or(nan, vec_isnan(a));
        }
        const real a = least_of(least), b = vec_first(vec_max_across(most));
        ((real *)low)[k] = a;
        ((real *)high)[k] = b;
        regular = regular && !mask_any(nan) && a >= -REAL_MAX / 4 && b <= REAL_MAX / 4;
    }
    return regular;
}

/* Lists the places in a block whose keys are, or are not, below the pivot. */
FL_INLINE int list_places(const real *keys, int count, real pivot, bool below, uint8_t places[])
{
    int found = 0;
    for (int i = 0; i < count; i++) {
        places[found] = (uint8_t)i;
        found += (keys[i] < pivot) == below;
    }
    return found;
}

static void swap_points(const fl_tree *tree, ptrdiff_t left, const uint8_t *restrict lefts,
                        ptrdiff_t right, const uint8_t *restrict rights, int count)
{
    for (ptrdiff_t k = 0; k < tree->width; k++) {
        real *a = column_of(tree, k) + left, *b = column_of(tree, k) + right;
        for (int i = 0; i < count; i++) {
            const real held = a[lefts[i]];
            a[lefts[i]] = b[rights[i]];
            b[rights[i]] = held;
        }
    }
    ptrdiff_t *a = tree->indices + left, *b = tree->indices + right;
    for (int i = 0; i < count; i++) {
        const ptrdiff_t held = a[lefts[i]];
        a[lefts[i]] = b[rights[i]];
        b[rights[i]] = held;
    }
}

/* A count finds the boundary first. The misplaced points on its two sides are then as many. */
static ptrdiff_t partition(const fl_tree *tree, ptrdiff_t begin, ptrdiff_t end, ptrdiff_t axis,
                           double given, bool or_equal)
{
    const real *keys = column_of(tree, axis);
    const real pivot =
        or_equal ? BY_TYPE(nextafterf, nextafter)((real)given, REAL_MAX) : (real)given;
    ptrdiff_t boundary = begin;
    for (ptrdiff_t i = begin; i < end; i += VEC_LANES) {
        const unsigned lanes = (1u << fl_min(end - i, VEC_LANES)) - 1;
        boundary += count_bits(
            mask_bits(vec_lt(vec_load_upto(keys + i, end - i), vec_splat(pivot))) & lanes);
    }

    uint8_t lefts[BLOCK], rights[BLOCK];
    int left_count = 0, right_count = 0, left_done = 0, right_done = 0;
    for (ptrdiff_t left = begin - BLOCK, right = boundary - BLOCK;;) {
        for (; left_done == left_count; left_done = 0) {
            if ((left += BLOCK) >= boundary)
                return boundary;
            left_count =
                list_places(keys + left, (int)fl_min(BLOCK, boundary - left), pivot, false, lefts);
        }
        for (; right_done == right_count; right_done = 0) {
            right += BLOCK;
            right_count =
                list_places(keys + right, (int)fl_min(BLOCK, end - right), pivot, true, rights);
        }
        const int count = (int)fl_min(left_count - left_done, right_count - right_done);
        swap_points(tree, left, lefts + left_done, right, rights + right_done, count);
        left_done += count;
        right_done += count;
    }
}

static void gather(const fl_tree *tree, const ptrdiff_t positions[], ptrdiff_t count, void *rows)
{
    const ptrdiff_t width = tree->width;
    for (ptrdiff_t k = 0; k < width; k++) {
        const real *column = column_of(tree, k);
        for (ptrdiff_t i = 0; i < count; i++)
            ((real *)rows)[i * width + k] = column[positions[i]];
    }
}

typedef struct {
    fl_term norm;
    bool periodic, nearest_first;
} walk_kind;

FL_INLINE vec add_coordinate(fl_term norm, vec sum, vec size, vec scale)
{
    size = vec_mul(size, scale);
    return norm == FL_SQUARE ? vec_muladd(size, size, sum)
           : norm == FL_ABS  ? vec_add(sum, size)
                             : vec_max(sum, size);
}

/* Adds a leaf's points to the candidates, and drops those that can no longer be kept. */
FL_INLINE void add_candidates(fl_probe *probe, real norms[], const vec sums[], ptrdiff_t first,
                              uint32_t near)
{
    real own[FL_LEAF];
    FL_UNROLL_FOR (int v = 0; v < LEAF_VECS; v++)
        vec_store(own + v * VEC_LANES, sums[v]);
    ptrdiff_t *positions = probe->pending, count = probe->pending_count;
    for (; near; near &= near - 1, count++) {
        norms[count] = own[lowest_bit(near)];
        positions[count] = first + lowest_bit(near);
    }
    if (probe->kept <= FL_MOST_RANKED && count >= probe->kept) {
        vec_store(norms + count, vec_splat((real)INFINITY));
        const double limit = kth_least(norms, count, probe->kept) * probe->factor + probe->offset;
        probe->outer = limit < probe->most && limit < probe->outer ? limit : probe->outer;
        const real outer = (real)probe->outer;
        const ptrdiff_t listed = count;
        count = 0;
        for (ptrdiff_t i = 0; i < listed; i++) {
            const real norm = norms[count] = norms[i];
            positions[count] = positions[i];
            count += norm <= outer;
        }
    }
    probe->pending_count = count;
    if (count > FL_MOST_PENDING - FL_LEAF)
        probe->flush(probe);
}

FL_INLINE void scan_leaf(walk_kind kind, fl_probe *probe, real norms[], ptrdiff_t first,
                         ptrdiff_t count)
{
    const fl_tree *tree = probe->tree;
    probe->leaves++;
    vec sums[LEAF_VECS];
    FL_UNROLL_FOR (int v = 0; v < LEAF_VECS; v++)
        sums[v] = vec_zero();
    for (ptrdiff_t k = 0; k < tree->width; k++) {
        const vec x = vec_splat(((const real *)probe->point)[k]);
        const vec scale = vec_splat(((const real *)probe->scales)[k]);
        const real *column = column_of(tree, k) + first;
        FL_UNROLL_FOR (int v = 0; v < LEAF_VECS; v++) {
            vec size = vec_sub(vec_load(column + v * VEC_LANES), x);
            if (kind.periodic || kind.norm != FL_SQUARE)
                size = vec_abs(size);
            if (kind.periodic)
                size = vec_min(size, vec_sub(vec_splat(((const real *)probe->periods)[k]), size));
            sums[v] = add_coordinate(kind.norm, sums[v], size, scale);
        }
    }
    const vec outer = vec_splat((real)probe->outer), inner = vec_splat((real)probe->inner);
    const uint32_t present = UINT32_MAX >> (FL_LEAF - count);
    uint32_t near = 0, inside = 0;
    FL_UNROLL_FOR (int v = 0; v < LEAF_VECS; v++) {
        near |= (uint32_t)mask_bits(vec_le(sums[v], outer)) << v * VEC_LANES;
        if (!kind.nearest_first)
            inside |= (uint32_t)mask_bits(vec_lt(sums[v], inner)) << v * VEC_LANES;
    }
    if (near & present && kind.nearest_first)
        add_candidates(probe, norms, sums, first, near & present);
    else if (near & present)
        probe->visit_leaf(probe, first, near & present, inside & present);
}

/* A group of siblings on the path. */
typedef struct {
    ptrdiff_t group;
    /* The least norm in each box, with the child's number in its last bits so that all differ. None
     * is subnormal, which the process may have asked the CPU to take for 0. */
    real keys[FL_FANOUT], last_key;
    unsigned open, inside; /* without an order, the children that remain */
} siblings;

FL_INLINE void open_group(walk_kind kind, const fl_probe *probe, int level, ptrdiff_t group,
                          siblings *own)
{
    static const real_bits NUMBERS[FL_FANOUT] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                 8, 9, 10, 11, 12, 13, 14, 15};
    const fl_tree *tree = probe->tree;
    const real *box = (const real *)tree->boxes +
                      (tree->first_group[level] + group) * tree->width * 2 * FL_FANOUT;
    vec least[GROUP_VECS], most[GROUP_VECS];
    FL_UNROLL_FOR (int v = 0; v < GROUP_VECS; v++)
        least[v] = most[v] = vec_zero();
    for (ptrdiff_t k = 0; k < tree->width; k++, box += 2 * FL_FANOUT) {
        const vec x = vec_splat(((const real *)probe->point)[k]);
        const vec scale = vec_splat(((const real *)probe->scales)[k]);
        FL_UNROLL_FOR (int v = 0; v < GROUP_VECS; v++) {
            const vec below = vec_sub(vec_load(box + v * VEC_LANES), x);
            const vec above = vec_sub(x, vec_load(box + FL_FANOUT + v * VEC_LANES));
            vec gap = vec_max(vec_max(below, above), vec_zero());
            vec reach = vec_neg(vec_min(below, above));
            if (kind.periodic) {
                const vec period = vec_splat(((const real *)probe->periods)[k]);
                const vec around = vec_sub(period, reach);
                reach = vec_min(reach, vec_sub(period, gap));
                gap = vec_min(gap, around);
            }
            least[v] = add_coordinate(kind.norm, least[v], gap, scale);
            if (!kind.nearest_first)
                most[v] = add_coordinate(kind.norm, most[v], reach, scale);
        }
    }
    own->group = group;
    own->last_key = -1;
    own->open = own->inside = 0;
    FL_UNROLL_FOR (int v = 0; v < GROUP_VECS; v++)
        if (kind.nearest_first) {
            real numbers[VEC_LANES];
            memcpy(numbers, NUMBERS + v * VEC_LANES, sizeof numbers);
            const vec kept =
                vec_and(vec_min(vec_max(least[v], vec_splat(REAL_MIN)), vec_splat(REAL_MAX)),
                        vec_splat_bits(~(real_bits)(FL_FANOUT - 1)));
            vec_store(own->keys + v * VEC_LANES, vec_or(kept, vec_load(numbers)));
        } else {
            own->open |= mask_bits(vec_le(least[v], vec_splat((real)probe->outer)))
                         << v * VEC_LANES;
            own->inside |= mask_bits(vec_lt(most[v], vec_splat((real)probe->inner)))
                           << v * VEC_LANES;
        }
}

/* Returns the number of the next child to visit, or -1. */
FL_INLINE int next_child(walk_kind kind, const fl_probe *probe, siblings *own)
{
    if (!kind.nearest_first) {
        const int child = own->open ? lowest_bit(own->open) : -1;
        own->open &= own->open - 1;
        return child;
    }
    const vec last = vec_splat(own->last_key), none = vec_splat((real)INFINITY);
    vec least = none;
    FL_UNROLL_FOR (int v = 0; v < GROUP_VECS; v++) {
        const vec keys = vec_load(own->keys + v * VEC_LANES);
        least = vec_min(least, vec_select(vec_lt(last, keys), keys, none));
    }
    if (!mask_any(vec_le(least, vec_min(vec_splat((real)probe->outer), vec_splat(REAL_MAX)))))
        return -1;
    real_bits bits;
    own->last_key = least_of(least);
    memcpy(&bits, &own->last_key, sizeof bits);
    return (int)(bits % FL_FANOUT);
}

FL_INLINE void walk_as(walk_kind kind, fl_probe *probe)
{
    const fl_tree *tree = probe->tree;
    siblings path[FL_MAX_LEVELS];
    real norms[FL_MOST_PENDING + VEC_LANES]; /* of the pending candidates */
    ptrdiff_t node = 0;                      /* whose children are to be opened, or -1 */
    for (int level = tree->levels - 1; level < tree->levels;) {
        siblings *own = &path[level];
        if (node >= 0)
            open_group(kind, probe, level, node, own);
        node = -1;
        const int child = next_child(kind, probe, own);
        if (child < 0) {
            level++;
            continue;
        }
        const ptrdiff_t number = own->group * FL_FANOUT + child, size = fl_node_size(level);
        const ptrdiff_t first = number * size, count = fl_min(size, tree->regular - first);
        const bool inside = own->inside >> child & 1;
        if (count <= 0 || first + count <= probe->first)
            continue;
        if (inside || tree->flat[tree->first_group[level] * FL_FANOUT + number]) {
            probe->visit_node(probe, first, count, inside);
        } else if (level == 0) {
            scan_leaf(kind, probe, norms, first, count);
        } else {
            node = number;
            level--;
        }
    }
}

FL_INLINE void walk_by(fl_term norm, fl_probe *probe)
{
    if (probe->kept)
        probe->periods ? walk_as((walk_kind){norm, true, true}, probe)
                       : walk_as((walk_kind){norm, false, true}, probe);
    else
        probe->periods ? walk_as((walk_kind){norm, true, false}, probe)
                       : walk_as((walk_kind){norm, false, false}, probe);
}

static void walk(fl_probe *probe)
{
    if (probe->norm == FL_SQUARE)
        walk_by(FL_SQUARE, probe);
    else if (probe->norm == FL_ABS)
        walk_by(FL_ABS, probe);
    else
        walk_by(FL_LARGEST, probe);
}

const fl_tree_kernels FL_VARIANT(fl_tree_kernels) = {bounds, partition, gather, walk};
