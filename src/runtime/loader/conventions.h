// From a manifest's description of an entry's arguments back to that of the code generator, which
// is what a device launches by. These undo `describe_entry` in runtime/aot, and unwind if no
// generator could have made the entry at `node`.

#pragma once

#include "runtime/aot/platform.h"
#include "runtime/loader/loader.h"

void make_spirv_entry(Arena *arena, const JsonNode *node, const Task *task, const Entry *entry,
                      EntryPoint *made);

// It serves AMDGPU too.
void make_ptx_entry(Arena *arena, const JsonNode *node, const Task *task, const Entry *entry,
                    PtxEntry *made);
