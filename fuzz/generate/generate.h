// Random kernels that have no race and stay in bounds, with their arguments.

#pragma once

#include "draft.h"

Draft *generate_draft(Arena *arena, uint64_t seed);

// The types on which a kernel can ask for an op. The others are only made by passes.
Types types_in_source(Op op);
