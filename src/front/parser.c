// The parser's small tools: taking tokens, and making nodes.
#include "front/parser.h"

#include <string.h>

bool token_is(const Parser *parser, const Token *token, const char *symbol) {
    const char *text = parser->source->text + token->offset;
    return token->kind == TOKEN_SYMBOL && *text == *symbol &&
           !strncmp(text, symbol, token->length) && !symbol[token->length];
}

bool next_is(const Parser *parser, const char *symbol) {
    return token_is(parser, parser->token, symbol);
}

Token take_token(Parser *parser) {
    Token token = *parser->token++;
    if (token.length)
        parser->end = token.offset + token.length;
    return token;
}

bool take_symbol(Parser *parser, const char *symbol) {
    return next_is(parser, symbol) && take_token(parser).length;
}

bool take_kind(Parser *parser, TokenKind kind) {
    return parser->token->kind == kind && take_token(parser).kind == kind;
}

void expected_here(Parser *parser, const char *what) {
    Token token = *parser->token;
    if (token.kind == TOKEN_INDENT)
        syntax_error(parser, token.offset, 1, "unexpected indentation");
    if (!token.length)
        syntax_error(parser, token.offset, 1, "invalid syntax: expected %s", what);
    const char *text = parser->source->text + token.offset;
    syntax_error(parser, token.offset, token.length, "invalid syntax: expected %s, found '%.*s'",
                 what, (int)MIN(token.length, strcspn(text, "\r\n")), text);
}

void expect_symbol(Parser *parser, const char *symbol) {
    if (!take_symbol(parser, symbol))
        expected_here(parser, arena_format(parser->arena, "'%s'", symbol));
}

void deepen_syntax(Parser *parser) {
    if (++parser->depth > SYNTAX_DEPTH_LIMIT)
        syntax_error(parser, parser->token->offset, 1,
                     "this is nested more than %d deep; move a part into a variable or a function",
                     SYNTAX_DEPTH_LIMIT);
}

Node *close_node(Parser *parser, Node *node) {
    node->length = parser->end > node->offset ? parser->end - node->offset : 0;
    return node;
}

Node *new_node(Parser *parser, NodeKind kind, uint32_t offset) {
    Node *node = NEW(parser->arena, Node);
    node->kind = kind;
    node->offset = offset;
    return close_node(parser, node);
}

Node *unsupported_node(Parser *parser, uint32_t offset, const char *what) {
    Node *node = new_node(parser, NODE_UNSUPPORTED, offset);
    node->text = what;
    return node;
}
