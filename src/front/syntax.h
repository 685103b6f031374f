// The syntax tree of Python source.
//
// The parser accepts all of Python, so that a kernel file may hold code that only CPython runs.
// What has no meaning here becomes NODE_UNSUPPORTED, which is an error only if it is reached.

#pragma once

#include "base/format.h"
#include "base/map.h"
#include "base/source.h"
#include "base/vector.h"
#include "front/operator.h"

typedef enum NodeKind {
    NODE_NONE,
    NODE_ELLIPSIS,
    NODE_BOOLEAN,
    NODE_INTEGER,
    NODE_FLOAT,
    NODE_STRING,
    NODE_JOINED, // an f-string: `items` are strings and fields
    NODE_FIELD,
    NODE_NAME,
    NODE_TUPLE,
    NODE_LIST,
    NODE_DICT,  // `items` alternate keys and values; the key of `**other` is NULL
    NODE_SLICE, // `items` are the start, stop and step, each of which may be NULL
    NODE_COMPREHENSION,
    NODE_STARRED,
    NODE_KEYWORD, // `name=operand` in a call; the name of `**operand` is NULL
    NODE_ATTRIBUTE,
    NODE_SUBSCRIPT,
    NODE_CALL,
    NODE_UNARY,
    NODE_BINARY,
    NODE_COMPARISON, // `left` is the chain so far if `is_chained`
    NODE_CONDITIONAL,
    NODE_LAMBDA,
    NODE_WALRUS,

    NODE_EXPRESSION,
    NODE_ASSIGN,
    NODE_AUGMENTED,
    NODE_IF,
    NODE_WHILE,
    NODE_FOR,
    NODE_BREAK,
    NODE_CONTINUE,
    NODE_RETURN,
    NODE_PASS,
    NODE_ASSERT,
    NODE_FUNCTION,
    NODE_CLASS,
    NODE_IMPORT, // `items` are aliases
    NODE_ALIAS,
    NODE_UNSUPPORTED, // `text` says what it is
} NodeKind;

typedef struct Node Node;
typedef VECTOR(Node *) Nodes;

typedef enum FormalKind {
    FORMAL_PLAIN,
    FORMAL_KEYWORD_ONLY,
    FORMAL_REST,     // *name
    FORMAL_KEYWORDS, // **name
} FormalKind;

// A parameter in a function's definition.
typedef struct Formal {
    FormalKind kind;
    Node *name, *annotation, *default_value;
    bool is_assigned; // the body assigns to it, or to a part of it
} Formal;

// A `def`, a lambda or a class. An annotation that Python would leave unevaluated, because it is
// quoted or by `from __future__ import annotations`, is wrapped in a lambda.
typedef struct Declaration {
    const char *name;
    VECTOR(Formal) formals;
    Map positions; // of the formals, by name, from one
    Node *returns;
    Nodes decorators, body;
} Declaration;

struct Node {
    NodeKind kind;
    uint32_t offset, length;
    union {
        Integer integer; // booleans too
        double real;
        const char *text; // strings and names
        Nodes items;
        Declaration *declaration;
        struct {
            Node *operand; // NULL in a bare `return`
            const char *name;
        } single;
        struct {
            Operator operation;
            bool is_chained;
            Node *left, *right; // also a subscript, a walrus, and an assertion with its message
        } pair;
        struct {
            Node *value, *format;
            bool as_repr;
        } field;
        struct {
            Node *callee;
            Nodes arguments;
        } call;
        struct {
            Node *key, *element; // only a dict has a key
            Nodes clauses;       // `for` and `if` nodes with no body
        } comprehension;
        struct {
            Node *test, *then, *otherwise;
        } conditional;
        struct {
            Nodes targets;
            Node *annotation, *value;
        } assign;
        struct {
            Node *target, *test; // for a `for`, `test` is what it iterates over
            Nodes body, otherwise;
            bool holds_return, holds_break; // the `break` is this loop's own
        } control;
        struct {
            const char *module, *member; // `member` is NULL in a plain `import`
            const char *name;            // NULL without `as`
        } alias;
    };
};

// Unwinds with AJ_ERROR_COMPILE on a syntax error. An excerpt may be indented as a whole.
Nodes parse_source(Arena *arena, const Source *source, bool is_excerpt);

// Reads text as Python's `int` does, up to 126 bits, or as its `float` if `integer` is NULL. What
// `integer` points to starts as zero.
bool read_number_text(Arena *arena, const char *text, Integer *integer, double *real);
