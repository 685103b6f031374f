// What the lexer and the parts of the recursive-descent parser share.

#pragma once

#include "front/syntax.h"

// How deep brackets, blocks and prefix operators may nest in the source.
enum { SYNTAX_DEPTH_LIMIT = 200 };

typedef enum TokenKind {
    TOKEN_END,
    TOKEN_NEWLINE,
    TOKEN_INDENT,
    TOKEN_DEDENT,
    TOKEN_NAME,
    TOKEN_NUMBER,
    TOKEN_STRING, // with its prefix and quotes
    TOKEN_SYMBOL, // punctuation or a keyword
} TokenKind;

typedef struct Token {
    TokenKind kind;
    uint32_t offset, length;
} Token;

typedef struct Parser {
    Arena *arena;
    const Source *source;
    const Token *token; // the next one
    uint32_t end;       // of the last token taken
    uint32_t depth;
    uint32_t loops;   // that enclose this place, within its function
    uint32_t returns; // seen so far in this function
    bool has_break;   // seen so far in the innermost loop
    Declaration *function;
    bool defers_annotations;
} Parser;

// ---- lexer.c

// The tokens from `start` to `end`. In a fragment, line ends and indentation mean nothing.
const Token *tokenize(Parser *parser, uint32_t start, uint32_t end, bool is_fragment);

PRINTF(4)
_Noreturn void syntax_error(Parser *parser, uint32_t offset, uint32_t length, const char *format,
                            ...);

// ---- parser.c

bool token_is(const Parser *parser, const Token *token, const char *symbol);
bool next_is(const Parser *parser, const char *symbol);
Token take_token(Parser *parser);
bool take_symbol(Parser *parser, const char *symbol);
bool take_kind(Parser *parser, TokenKind kind);
void expect_symbol(Parser *parser, const char *symbol);
_Noreturn void expected_here(Parser *parser, const char *what);
void deepen_syntax(Parser *parser);

// A node that spans from `offset` to the last token taken. `close_node` extends it again.
Node *new_node(Parser *parser, NodeKind kind, uint32_t offset);
Node *close_node(Parser *parser, Node *node);
Node *unsupported_node(Parser *parser, uint32_t offset, const char *what);

// ---- parse_statement.c

void parse_formals(Parser *parser, Declaration *function, const char *closer);

// Checks that a node can be assigned to, and notes the parameters that it changes.
void mark_target(Parser *parser, const Node *target);

// ---- parse_expression.c

Node *parse_name(Parser *parser);
Node *parse_expression(Parser *parser);
Node *parse_expressions(Parser *parser); // a tuple, if there is a comma
Node *parse_targets(Parser *parser);
Node *parse_fragment(Parser *parser, uint32_t start, uint32_t end);

// A lambda that returns `body`.
Node *lambda_node(Parser *parser, Declaration *function, Node *body, uint32_t offset);

// ---- parse_literal.c

Node *parse_number(Parser *parser);
Node *parse_strings(Parser *parser); // adjacent ones are joined
