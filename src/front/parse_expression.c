// Parses expressions, from the tightest binding at the top of the file to the loosest.

#include "front/parser.h"

#define X(id, spelling, precedence, op) {spelling, precedence, op},
const OperatorInfo operator_table[OPERATOR_COUNT] = {OPERATORS(X)};
#undef X

typedef Node *Rule(Parser *parser);

static Node *parse_arithmetic(Parser *parser, int precedence);
static Node *parse_disjunction(Parser *parser);
static Node *parse_unary(Parser *parser);

static Node *pair_node(Parser *parser, NodeKind kind, uint32_t offset, Operator operation,
                       Node *left, Node *right) {
    Node *node = new_node(parser, kind, offset);
    node->pair.operation = operation;
    node->pair.left = left;
    node->pair.right = right;
    return node;
}

static Node *single_node(Parser *parser, NodeKind kind, uint32_t offset, Node *operand,
                         const char *name) {
    Node *node = new_node(parser, kind, offset);
    node->single.operand = operand;
    node->single.name = name;
    return node;
}

Node *parse_name(Parser *parser) {
    if (parser->token->kind != TOKEN_NAME)
        expected_here(parser, "a name");
    Token token = take_token(parser);
    Node *node = new_node(parser, NODE_NAME, token.offset);
    node->text = arena_string(parser->arena, parser->source->text + token.offset, token.length);
    return node;
}

// An item of a tuple, a list or a call.
static Node *parse_item(Parser *parser) {
    uint32_t offset = parser->token->offset;
    if (take_symbol(parser, "*"))
        return single_node(parser, NODE_STARRED, offset, parse_disjunction(parser), NULL);
    Node *node = parse_expression(parser);
    if (node->kind != NODE_NAME || !take_symbol(parser, ":="))
        return node;
    mark_target(parser, node);
    return pair_node(parser, NODE_WALRUS, offset, OPERATOR_COUNT, node, parse_expression(parser));
}

static bool ends_sequence(const Parser *parser) {
    static const char *const closers[] = {")", "]", "}", "=", ":", ";", "in"};
    for (size_t i = 0; i < COUNT_OF(closers); i++)
        if (next_is(parser, closers[i]))
            return true;
    return parser->token->kind == TOKEN_NEWLINE || parser->token->kind == TOKEN_END;
}

// Continues a sequence whose first item has been read.
static Node *parse_sequence(Parser *parser, NodeKind kind, uint32_t offset, Node *first,
                            Rule *item) {
    if (kind == NODE_TUPLE && !next_is(parser, ","))
        return first;
    Node *node = new_node(parser, kind, offset);
    PUSH(parser->arena, &node->items, first);
    while (take_symbol(parser, ",") && (!ends_sequence(parser) || next_is(parser, ":"))) {
        Node *next = item(parser);
        PUSH(parser->arena, &node->items, next);
    }
    return close_node(parser, node);
}

static Node *parse_tuple(Parser *parser, Rule *item) {
    uint32_t offset = parser->token->offset;
    return parse_sequence(parser, NODE_TUPLE, offset, item(parser), item);
}

static Node *parse_target(Parser *parser) {
    uint32_t offset = parser->token->offset;
    bool is_starred = take_symbol(parser, "*");
    Node *target = parse_arithmetic(parser, 1);
    return is_starred ? single_node(parser, NODE_STARRED, offset, target, NULL) : target;
}

Node *parse_targets(Parser *parser) {
    Node *targets = parse_tuple(parser, parse_target);
    mark_target(parser, targets);
    return targets;
}

static Node *parse_comprehension(Parser *parser, uint32_t offset, Node *key, Node *element) {
    Node *node = new_node(parser, NODE_COMPREHENSION, offset);
    node->comprehension.key = key;
    node->comprehension.element = element;
    while (next_is(parser, "for") || next_is(parser, "if")) {
        bool is_loop = next_is(parser, "for");
        Node *clause = new_node(parser, is_loop ? NODE_FOR : NODE_IF, take_token(parser).offset);
        if (is_loop) {
            clause->control.target = parse_targets(parser);
            expect_symbol(parser, "in");
        }
        clause->control.test = parse_disjunction(parser);
        PUSH(parser->arena, &node->comprehension.clauses, close_node(parser, clause));
    }
    return close_node(parser, node);
}

// What stands between round or square brackets. A generator is read as a list.
static Node *parse_display(Parser *parser, NodeKind kind, const char *closer) {
    uint32_t offset = take_token(parser).offset;
    if (take_symbol(parser, closer))
        return new_node(parser, kind, offset);
    Node *first = parse_item(parser);
    Node *node = next_is(parser, "for") ? parse_comprehension(parser, offset, NULL, first)
                                        : parse_sequence(parser, kind, offset, first, parse_item);
    expect_symbol(parser, closer);
    return node == first ? node : close_node(parser, node);
}

static Node *parse_set(Parser *parser, uint32_t offset, Node *first) {
    if (next_is(parser, "for"))
        parse_comprehension(parser, offset, NULL, first);
    else
        parse_sequence(parser, NODE_LIST, offset, first, parse_item);
    expect_symbol(parser, "}");
    return unsupported_node(parser, offset, "a set");
}

static Node *parse_braces(Parser *parser) {
    Node *node = new_node(parser, NODE_DICT, take_token(parser).offset);
    while (!next_is(parser, "}")) {
        Node *key = take_symbol(parser, "**") ? NULL : parse_item(parser);
        if (key && !node->items.count && !next_is(parser, ":"))
            return parse_set(parser, node->offset, key);
        if (key)
            expect_symbol(parser, ":");
        Node *value = parse_expression(parser);
        if (key && !node->items.count && next_is(parser, "for")) {
            node = parse_comprehension(parser, node->offset, key, value);
            break;
        }
        PUSH(parser->arena, &node->items, key);
        PUSH(parser->arena, &node->items, value);
        if (!take_symbol(parser, ","))
            break;
    }
    expect_symbol(parser, "}");
    return close_node(parser, node);
}

static Node *parse_atom(Parser *parser) {
    uint32_t offset = parser->token->offset;
    if (parser->token->kind == TOKEN_NAME)
        return parse_name(parser);
    if (parser->token->kind == TOKEN_NUMBER)
        return parse_number(parser);
    if (parser->token->kind == TOKEN_STRING)
        return parse_strings(parser);
    if (next_is(parser, "("))
        return parse_display(parser, NODE_TUPLE, ")");
    if (next_is(parser, "["))
        return parse_display(parser, NODE_LIST, "]");
    if (next_is(parser, "{"))
        return parse_braces(parser);
    if (take_symbol(parser, "None"))
        return new_node(parser, NODE_NONE, offset);
    if (take_symbol(parser, "..."))
        return new_node(parser, NODE_ELLIPSIS, offset);
    bool truth = take_symbol(parser, "True");
    if (!truth && !take_symbol(parser, "False"))
        expected_here(parser, "an expression");
    Node *node = new_node(parser, NODE_BOOLEAN, offset);
    node->integer = truth;
    return node;
}

static Node *parse_argument(Parser *parser) {
    uint32_t offset = parser->token->offset;
    const char *name = NULL;
    if (parser->token->kind == TOKEN_NAME && token_is(parser, parser->token + 1, "=")) {
        name = parse_name(parser)->text;
        take_token(parser);
    }
    if (name || take_symbol(parser, "**"))
        return single_node(parser, NODE_KEYWORD, offset, parse_expression(parser), name);
    Node *node = parse_item(parser);
    return next_is(parser, "for") ? parse_comprehension(parser, offset, NULL, node) : node;
}

static Node *parse_call(Parser *parser, uint32_t offset, Node *callee) {
    Node *node = new_node(parser, NODE_CALL, offset);
    node->call.callee = callee;
    for (bool has_keyword = false; !next_is(parser, ")");) {
        Node *argument = parse_argument(parser);
        if (has_keyword && argument->kind != NODE_KEYWORD && argument->kind != NODE_STARRED)
            syntax_error(parser, argument->offset, argument->length,
                         "a positional argument cannot follow a keyword argument");
        has_keyword |= argument->kind == NODE_KEYWORD;
        PUSH(parser->arena, &node->call.arguments, argument);
        if (!take_symbol(parser, ","))
            break;
    }
    if (!take_symbol(parser, ")"))
        expected_here(parser, "',' or ')'");
    return close_node(parser, node);
}

static Node *parse_index(Parser *parser) {
    uint32_t offset = parser->token->offset;
    Node *first = next_is(parser, ":") ? NULL : parse_item(parser);
    if (!next_is(parser, ":"))
        return first;
    Node *node = new_node(parser, NODE_SLICE, offset);
    PUSH(parser->arena, &node->items, first);
    while (node->items.count < 3) {
        bool is_given = take_symbol(parser, ":") && !ends_sequence(parser) && !next_is(parser, ",");
        Node *part = is_given ? parse_expression(parser) : NULL;
        PUSH(parser->arena, &node->items, part);
    }
    return close_node(parser, node);
}

static Node *parse_primary(Parser *parser) {
    uint32_t offset = parser->token->offset;
    for (Node *node = parse_atom(parser);;) {
        if (take_symbol(parser, "(")) {
            node = parse_call(parser, offset, node);
        } else if (take_symbol(parser, ".")) {
            node = single_node(parser, NODE_ATTRIBUTE, offset, node, parse_name(parser)->text);
        } else if (take_symbol(parser, "[")) {
            Node *index = parse_tuple(parser, parse_index);
            expect_symbol(parser, "]");
            node = pair_node(parser, NODE_SUBSCRIPT, offset, OPERATOR_COUNT, node, index);
        } else {
            return node;
        }
    }
}

// Takes the next token if it is one of the operators from `first` to `last`.
static Operator take_operator(Parser *parser, Operator first, Operator last, int precedence) {
    for (Operator operation = first; operation <= last; operation++)
        if (operator_table[operation].precedence >= precedence &&
            take_symbol(parser, operator_table[operation].spelling))
            return operation;
    return OPERATOR_COUNT;
}

static Node *parse_nested(Parser *parser, Rule *rule) {
    deepen_syntax(parser);
    Node *node = rule(parser);
    parser->depth--;
    return node;
}

static Node *parse_unary(Parser *parser) {
    uint32_t offset = parser->token->offset;
    Operator operation = take_operator(parser, OPERATOR_NEGATE, OPERATOR_INVERT, 0);
    if (operation != OPERATOR_COUNT)
        return pair_node(parser, NODE_UNARY, offset, operation, parse_nested(parser, parse_unary),
                         NULL);
    Node *node = parse_nested(parser, parse_primary);
    if (!take_symbol(parser, "**"))
        return node;
    return pair_node(parser, NODE_BINARY, offset, OPERATOR_POWER, node,
                     parse_nested(parser, parse_unary));
}

static Node *parse_arithmetic(Parser *parser, int precedence) {
    uint32_t offset = parser->token->offset;
    for (Node *node = parse_unary(parser);;) {
        Operator operation = take_operator(parser, OPERATOR_BIT_OR, OPERATOR_MATMUL, precedence);
        if (operation == OPERATOR_COUNT)
            return node;
        Node *right = parse_arithmetic(parser, operator_table[operation].precedence + 1);
        node = pair_node(parser, NODE_BINARY, offset, operation, node, right);
    }
}

static Operator take_comparison(Parser *parser) {
    if (take_symbol(parser, "is"))
        return take_symbol(parser, "not") ? OPERATOR_IS_NOT : OPERATOR_IS;
    if (!take_symbol(parser, "not"))
        return take_operator(parser, OPERATOR_EQUAL, OPERATOR_IN, 0);
    expect_symbol(parser, "in");
    return OPERATOR_NOT_IN;
}

static Node *parse_inversion(Parser *parser) {
    uint32_t offset = parser->token->offset;
    if (take_symbol(parser, "not"))
        return pair_node(parser, NODE_UNARY, offset, OPERATOR_NOT,
                         parse_nested(parser, parse_inversion), NULL);
    Node *node = parse_arithmetic(parser, 1);
    for (bool is_chained = false;; is_chained = true) {
        Operator operation = take_comparison(parser);
        if (operation == OPERATOR_COUNT)
            return node;
        Node *right = parse_arithmetic(parser, 1);
        node = pair_node(parser, NODE_COMPARISON, offset, operation, node, right);
        node->pair.is_chained = is_chained;
    }
}

static Node *parse_logical(Parser *parser, Operator operation, Rule *operand) {
    uint32_t offset = parser->token->offset;
    Node *node = operand(parser);
    while (take_symbol(parser, operator_table[operation].spelling))
        node = pair_node(parser, NODE_BINARY, offset, operation, node, operand(parser));
    return node;
}

static Node *parse_conjunction(Parser *parser) {
    return parse_logical(parser, OPERATOR_AND, parse_inversion);
}

static Node *parse_disjunction(Parser *parser) {
    return parse_logical(parser, OPERATOR_OR, parse_conjunction);
}

Node *lambda_node(Parser *parser, Declaration *function, Node *body, uint32_t offset) {
    function->name = "lambda";
    Node *statement = single_node(parser, NODE_RETURN, body->offset, body, NULL);
    PUSH(parser->arena, &function->body, statement);
    Node *node = new_node(parser, NODE_LAMBDA, offset);
    node->declaration = function;
    return node;
}

static Node *parse_lambda(Parser *parser) {
    uint32_t offset = take_token(parser).offset;
    Declaration *function = NEW(parser->arena, Declaration);
    parse_formals(parser, function, ":");
    return lambda_node(parser, function, parse_expression(parser), offset);
}

Node *parse_expression(Parser *parser) {
    uint32_t offset = parser->token->offset;
    if (next_is(parser, "lambda"))
        return parse_nested(parser, parse_lambda);
    if (take_symbol(parser, "yield") || take_symbol(parser, "await")) {
        if (take_symbol(parser, "from") || !ends_sequence(parser))
            parse_nested(parser, parse_expressions);
        return unsupported_node(parser, offset, "a generator or a coroutine");
    }
    Node *then = parse_disjunction(parser);
    if (!take_symbol(parser, "if"))
        return then;
    Node *node = new_node(parser, NODE_CONDITIONAL, offset);
    node->conditional.then = then;
    node->conditional.test = parse_disjunction(parser);
    expect_symbol(parser, "else");
    node->conditional.otherwise = parse_nested(parser, parse_expression);
    return close_node(parser, node);
}

Node *parse_expressions(Parser *parser) { return parse_tuple(parser, parse_item); }

Node *parse_fragment(Parser *parser, uint32_t start, uint32_t end) {
    Parser inner = *parser;
    inner.token = tokenize(parser, start, end, true);
    Node *node = parse_expressions(&inner);
    if (inner.token->kind != TOKEN_END)
        expected_here(&inner, "the end of the expression");
    return node;
}
