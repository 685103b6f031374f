// The manifest of a built module. It is a stored format, which docs/manifest.md defines.

#pragma once

#include "base/json.h"
#include "base/json_tree.h"
#include "runtime/aot/platform.h"
#include "runtime/aot/script.h"

// Raised by any change that a reader of the last version could not safely ignore.
// A manifest has the oldest version whose readers would run it rightly.
enum { FIRST_VERSION = 1, VERSION_OF_WHOLE_GROUPS = 2, NEWEST_VERSION = 2 };

// ---- manifest_words.c: how it spells things, for its writer and for runtime/loader.

#define MANIFEST_FORMAT "adjoin manifest"
#define SPILL_ROLE "spill"

enum {
    ROLE_NAMES = ARRAY_PENDING + 1,
    ARGUMENT_KINDS = AJ_PARAMETER_RESULT + 1,
    MESSAGE_KINDS = MESSAGE_WARNING + 1,
    CONTENT_NAMES = HOLDS_AXIS_SHIFT + 1,
    HIDDEN_FIELDS = SCALAR_RETRY + 1,
};

typedef struct HiddenField {
    const char *name;
    const char *part; // the member that has Scalar.part, or NULL
} HiddenField;

extern const char *const role_names[ROLE_NAMES], *const argument_kinds[ARGUMENT_KINDS],
                                                     *const message_kinds[MESSAGE_KINDS],
                                                         *const content_names[CONTENT_NAMES],
                                                             *const value_op_names[OP_COUNT];
extern const HiddenField hidden_fields[HIDDEN_FIELDS];

const char *spell_constant(Arena *arena, Type type, Bits bits);

// What its member "digest" should be.
const char *digest_of_manifest(Arena *arena, const JsonNode *root);

// ---- Writing

typedef struct Manifest {
    const Variant *variant;
    const Platform *platform;
    const Binary *binary;
    const Script *script;
    bool has_gradient, checks;
} Manifest;

// These unwind.
void write_manifest(Text *text, const Manifest *manifest);

// manifest_entry.c
void write_entry_point(Json *json, const Manifest *manifest, uint32_t task);
void write_place(Json *json, const Location *location);
