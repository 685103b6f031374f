// Transposes between *quads*, which are four neighbouring elements of one lane, and *members*,
// which are four vectors with one of those elements from each lane.

#pragma once

#include "codegen/llvm/plan.h"
#include "codegen/llvm/writer.h"

enum { QUAD = LONGEST_BUNDLE };

// Within each four lanes, `a` and `b` give alternate runs of `length`, from their low or high half.
Term zip(Writer *writer, Term a, Term b, int length, int half);

// So many of the lanes of `a` followed by `b`, of which the first `defined` matter.
Term joined(Writer *writer, Term a, Term b, uint32_t count, uint32_t defined);

void quads_to_members(Writer *writer, const Term *quads, uint32_t lanes, Term members[QUAD]);
void members_to_quads(Writer *writer, const Term *members, uint32_t count, Term *quads);

// Puts the lanes' quads side by side on the stack, and returns their address.
Term lay_out_lanes(Writer *writer, const Term *members, uint32_t count);

Term lane_of(Writer *writer, Term vector, uint32_t lane);
Term advanced(Writer *writer, Type type, Term address, uint64_t elements);

// Gives each lane outside the mask the value of the first one in it. `bits` is that mask too.
Term or_first_active(Writer *writer, Term vector, Term mask, Term bits);
