// Spells the user's names and text in C, so that they stay data.

#pragma once

#include "base/map.h"
#include "base/text.h"

// ASCII letters, digits and underscores, beginning with a letter. `name` itself if it is that.
const char *c_identifier(Arena *arena, const char *name);

// An identifier that is not in `taken`, where it is then put, and that is no keyword of C or C++
// and unlikely to be a macro or a type.
const char *c_parameter(Arena *arena, Map *taken, const char *name);

// A string literal in ASCII, which is also safe in a comment.
const char *c_string(Arena *arena, const char *string);
