#include "analysis/hull_tree.h"

#include <stdlib.h>

enum { MOST_IN_A_LEAF = 4 };

typedef struct Entry {
    int64_t key;
    uint32_t row;
} Entry;

struct HullTree {
    Range *hull;
    Entry *entries;
    uint32_t count;
    HullTree *halves; // two, or none in a leaf
};

static int by_key(const void *a, const void *b) {
    const Entry *first = a, *second = b;
    if (first->key != second->key)
        return first->key < second->key ? -1 : 1;
    return (first->row > second->row) - (first->row < second->row);
}

// Fills in the keys, and says whether they differ.
static bool take_keys(HullTree *tree, const Range *column, size_t dimensions) {
    bool differ = false;
    for (uint32_t i = 0; i < tree->count; i++) {
        tree->entries[i].key = column[tree->entries[i].row * dimensions].low;
        differ |= tree->entries[i].key != tree->entries[0].key;
    }
    return differ;
}

// The dimensions along which the boxes differ take turns to halve them.
static void grow(Arena *arena, HullTree *tree, const Range *boxes, size_t dimensions, size_t turn) {
    tree->hull =
        arena_copy(arena, &boxes[tree->entries[0].row * dimensions], dimensions * sizeof(Range));
    for (uint32_t i = 1; i < tree->count; i++)
        for (size_t k = 0; k < dimensions; k++)
            tree->hull[k] =
                ranges_join(tree->hull[k], boxes[tree->entries[i].row * dimensions + k]);
    if (tree->count <= MOST_IN_A_LEAF)
        return;
    for (size_t tried = 0; tried < dimensions; tried++)
        if (take_keys(tree, &boxes[turn++ % dimensions], dimensions))
            break;
    qsort(tree->entries, tree->count, sizeof(Entry), by_key);
    uint32_t half = tree->count / 2;
    tree->halves = NEW_ARRAY(arena, HullTree, 2);
    tree->halves[0] = (HullTree){.entries = tree->entries, .count = half};
    tree->halves[1] = (HullTree){.entries = tree->entries + half, .count = tree->count - half};
    grow(arena, &tree->halves[0], boxes, dimensions, turn);
    grow(arena, &tree->halves[1], boxes, dimensions, turn);
}

HullTree *hull_tree_create(Arena *arena, const Range *boxes, uint32_t count, uint32_t dimensions) {
    HullTree *tree = NEW(arena, HullTree);
    *tree = (HullTree){.entries = NEW_ARRAY(arena, Entry, count), .count = count};
    for (uint32_t row = 0; row < count; row++)
        tree->entries[row].row = row;
    grow(arena, tree, boxes, dimensions, 0);
    return tree;
}

void hull_tree_search(const HullTree *tree, Seeker *seeker) {
    if (!tree->halves) {
        for (uint32_t i = 0; i < tree->count; i++)
            seeker->visit(seeker, tree->entries[i].row);
        return;
    }
    int64_t ratings[] = {seeker->rate(seeker, tree->halves[0].hull),
                         seeker->rate(seeker, tree->halves[1].hull)};
    bool first = ratings[1] < ratings[0];
    if (ratings[first] != RULED_OUT)
        hull_tree_search(&tree->halves[first], seeker);
    // What the first half held may rule out the second.
    if (ratings[!first] != RULED_OUT &&
        seeker->rate(seeker, tree->halves[!first].hull) != RULED_OUT)
        hull_tree_search(&tree->halves[!first], seeker);
}
