// Finds the few boxes that matter among many, without looking at each.
//
// It is a k-d tree whose every node has the hull of the boxes below it. What a dimension means, and
// which hulls are worth opening, is up to the caller.

#pragma once

#include "analysis/range.h"

typedef struct HullTree HullTree;

// `boxes` has `count` rows of `dimensions` ranges. There is at least one.
HullTree *hull_tree_create(Arena *arena, const Range *boxes, uint32_t count, uint32_t dimensions);

#define RULED_OUT INT64_MAX

typedef struct Seeker Seeker;
struct Seeker {
    // RULED_OUT if no box within the hull matters. Of two hulls, the lower rated is opened first.
    int64_t (*rate)(Seeker *seeker, const Range *hull);
    // Is given every box that is not ruled out, and some that could have been.
    void (*visit)(Seeker *seeker, uint32_t row);
};

void hull_tree_search(const HullTree *tree, Seeker *seeker);
