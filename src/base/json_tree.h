// Reads JSON (RFC 8259) into a tree, and takes values out of that. Whatever is not as the caller
// expects unwinds with AJ_ERROR_FILE, and a diagnostic that points into the text.

#pragma once

#include "base/digest.h"
#include "base/source.h"
#include "base/vector.h"

typedef enum JsonKind {
    JSON_IS_NULL,
    JSON_IS_BOOLEAN,
    JSON_IS_NUMBER,
    JSON_IS_STRING,
    JSON_IS_LIST,
    JSON_IS_OBJECT,
} JsonKind;

typedef struct JsonNode JsonNode;
typedef VECTOR(JsonNode) JsonNodes;

struct JsonNode {
    JsonKind kind;
    const char *key;  // under which it stands, or the list that it is in; "" at the top
    const char *text; // what a string holds, or how a number, a boolean or null is spelled
    JsonNodes items;  // an object's are in the order of their keys
    Location location;
    Arena *arena;
};

// The text is copied. A byte-order mark may precede it, and a zero byte may follow.
const JsonNode *json_parse(Arena *arena, const char *name, Bytes text);

// Says that the file is damaged, and goes on from the node's name: "is 7, but...".
PRINTF(2) _Noreturn void json_reject(const JsonNode *node, const char *format, ...);

// A member of an object. The first gives NULL if it is absent.
const JsonNode *json_find(const JsonNode *object, const char *key);
const JsonNode *json_get(const JsonNode *object, const char *key);

JsonNodes json_items(const JsonNode *list);     // NULL has none
JsonNodes json_members(const JsonNode *object); // in the order of their keys
bool json_truth(const JsonNode *boolean);       // NULL is false
const char *json_text(const JsonNode *string);
int64_t json_integer(const JsonNode *number, int64_t least, int64_t most);

// A position among `count` things, which `things` names.
uint32_t json_index(const JsonNode *number, uint32_t count, const char *things);

// The position of a string among `names`, of which any may be NULL.
uint32_t json_choice(const JsonNode *string, const char *const *names, size_t count);

// Of an object without one of its members, whatever its layout, its escapes and the order of its
// members. What is hashed is the form of RFC 8785, if keys are ASCII and numbers are plain
// integers.
Digest json_digest(Arena *scratch, const JsonNode *object, const char *left_out);
