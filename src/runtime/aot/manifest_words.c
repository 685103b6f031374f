// These are the format's own names, which must outlast those of the compiler.

#include "runtime/aot/manifest.h"
#include "runtime/messages.h"

const char *const role_names[ROLE_NAMES] = {
    [ARRAY_ARGUMENT] = "argument", [ARRAY_GRADIENT] = "gradient", [ARRAY_TANGENT] = "dual",
    [ARRAY_SHARED] = "shared",     [ARRAY_STATUS] = "status",     [ARRAY_LOG] = "log",
    [ARRAY_SAVED] = "saved",       [ARRAY_PENDING] = "pending"};

const char *const argument_kinds[ARGUMENT_KINDS] = {[AJ_PARAMETER_VALUE] = "value",
                                                    [AJ_PARAMETER_ARRAY] = "array",
                                                    [AJ_PARAMETER_TEMPLATE] = "constant",
                                                    [AJ_PARAMETER_RESULT] = "result"};

const char *const message_kinds[MESSAGE_KINDS] = {
    [MESSAGE_PRINT] = "print", [MESSAGE_FAULT] = "fault", [MESSAGE_WARNING] = "warning"};

const char *const content_names[CONTENT_NAMES] = {
    [HOLDS_ZERO] = "zero",
    [HOLDS_COUNT] = "count",
    [HOLDS_PACKS] = "packs",
    [HOLDS_ADDRESS] = "address",
    [HOLDS_ORIGIN] = "origin",
    [HOLDS_AXIS_START] = "start",
    [HOLDS_AXIS_ROOM] = "room",
    [HOLDS_AXIS_PERIOD] = "period",
    [HOLDS_AXIS_MULTIPLIER] = "multiplier",
    [HOLDS_AXIS_SHIFT] = "shift",
};

// A reader takes "cast" for the first op of that name, which on integers does what both do.
const char *const value_op_names[OP_COUNT] = {
    [OP_NEG] = "neg",   [OP_ABS] = "abs",      [OP_NOT] = "not",   [OP_ADD] = "add",
    [OP_SUB] = "sub",   [OP_MUL] = "mul",      [OP_DIV] = "div",   [OP_REM] = "rem",
    [OP_MIN] = "min",   [OP_MAX] = "max",      [OP_AND] = "and",   [OP_OR] = "or",
    [OP_XOR] = "xor",   [OP_SHL] = "shl",      [OP_SHR] = "shr",   [OP_EQ] = "eq",
    [OP_NE] = "ne",     [OP_LT] = "lt",        [OP_LE] = "le",     [OP_SELECT] = "select",
    [OP_CAST] = "cast", [OP_BITCAST] = "cast", [OP_LOAD] = "load", [OP_CONSTANT] = "constant",
};

const HiddenField hidden_fields[HIDDEN_FIELDS] = {
    [SCALAR_RANDOM] = {"key", "part"},          [SCALAR_TRIPS] = {"trips", "axis"},
    [SCALAR_CAPACITY] = {"capacity", "stream"}, [SCALAR_LANES] = {"lanes", NULL},
    [SCALAR_BATCH] = {"first", NULL},           [SCALAR_RETRY] = {"retry", NULL},
};

const char *spell_constant(Arena *arena, Type type, Bits bits) {
    Text number = {.arena = arena};
    format_value(&number, type, bits, type == AJ_F64 ? ".17g" : NULL);
    return text_string(&number);
}

const char *digest_of_manifest(Arena *arena, const JsonNode *root) {
    return spell_digest(arena, json_digest(arena, root, "digest"));
}
