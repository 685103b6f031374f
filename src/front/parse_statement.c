// Parses statements and definitions.

#include <string.h>

#include "front/parser.h"

void mark_target(Parser *parser, const Node *target) {
    if (target->kind == NODE_STARRED)
        target = target->single.operand;
    if (target->kind == NODE_TUPLE || target->kind == NODE_LIST) {
        for (uint32_t i = 0; i < target->items.count; i++)
            mark_target(parser, target->items.items[i]);
        return;
    }
    const Node *root = target;
    while (root->kind == NODE_ATTRIBUTE || root->kind == NODE_SUBSCRIPT)
        root = root->kind == NODE_ATTRIBUTE ? root->single.operand : root->pair.left;
    if (root == target && root->kind != NODE_NAME)
        syntax_error(parser, target->offset, target->length,
                     "cannot assign to this; only to a name, an element or a member");
    Declaration *function = root->kind == NODE_NAME ? parser->function : NULL;
    const Word *position =
        function ? map_find(&function->positions, root->text, strlen(root->text)) : NULL;
    if (position)
        function->formals.items[position->number - 1].is_assigned = true;
}

// ---- Simple statements

static Node *parse_annotation(Parser *parser) {
    Node *node = parse_expression(parser);
    bool is_quoted = node->kind == NODE_STRING && strlen(node->text) + 2 == node->length;
    if (is_quoted)
        node = parse_fragment(parser, node->offset + 1, node->offset + node->length - 1);
    if (is_quoted || parser->defers_annotations)
        return lambda_node(parser, NEW(parser->arena, Declaration), node, node->offset);
    return node;
}

static Operator take_augmented(Parser *parser) {
    Token token = *parser->token;
    const char *text = parser->source->text + token.offset;
    if (token.kind != TOKEN_SYMBOL || text[token.length - 1] != '=')
        return OPERATOR_COUNT;
    for (Operator operation = OPERATOR_BIT_OR; operation <= OPERATOR_POWER; operation++) {
        const char *spelling = operator_table[operation].spelling;
        if (strlen(spelling) == token.length - 1 && !strncmp(text, spelling, token.length - 1)) {
            take_token(parser);
            return operation;
        }
    }
    return OPERATOR_COUNT;
}

static Node *parse_assignment(Parser *parser) {
    Node *node = new_node(parser, NODE_ASSIGN, parser->token->offset);
    Node *value = parse_expressions(parser);
    Operator operation = take_augmented(parser);
    if (operation != OPERATOR_COUNT) {
        if (value->kind == NODE_TUPLE || value->kind == NODE_LIST)
            syntax_error(parser, value->offset, value->length, "'%s=' takes one target",
                         operator_table[operation].spelling);
        mark_target(parser, value);
        node->kind = NODE_AUGMENTED;
        node->pair.operation = operation;
        node->pair.left = value;
        node->pair.right = parse_expressions(parser);
    } else if (take_symbol(parser, ":")) {
        mark_target(parser, value);
        PUSH(parser->arena, &node->assign.targets, value);
        node->assign.annotation = parse_annotation(parser);
        node->assign.value = take_symbol(parser, "=") ? parse_expressions(parser) : NULL;
    } else if (next_is(parser, "=")) {
        for (; take_symbol(parser, "="); value = parse_expressions(parser)) {
            mark_target(parser, value);
            PUSH(parser->arena, &node->assign.targets, value);
        }
        node->assign.value = value;
    } else {
        node->kind = NODE_EXPRESSION;
        node->single.operand = value;
    }
    return close_node(parser, node);
}

static const char *parse_dotted_name(Parser *parser) {
    Text name = {.arena = parser->arena};
    while (take_symbol(parser, ".") || take_symbol(parser, "..."))
        text_add(&name, ".");
    if (name.length && next_is(parser, "import"))
        return text_string(&name);
    text_add(&name, parse_name(parser)->text);
    while (take_symbol(parser, "."))
        text_format(&name, ".%s", parse_name(parser)->text);
    return text_string(&name);
}

static Node *parse_import(Parser *parser) {
    Node *node = new_node(parser, NODE_IMPORT, parser->token->offset);
    const char *module = take_symbol(parser, "from") ? parse_dotted_name(parser) : NULL;
    expect_symbol(parser, "import");
    bool has_brackets = module && take_symbol(parser, "(");
    do {
        Node *alias = new_node(parser, NODE_ALIAS, parser->token->offset);
        alias->alias.module = module ? module : parse_dotted_name(parser);
        if (module)
            alias->alias.member = take_symbol(parser, "*") ? "*" : parse_name(parser)->text;
        if (take_symbol(parser, "as"))
            alias->alias.name = parse_name(parser)->text;
        if (module && !strcmp(module, "__future__"))
            parser->defers_annotations |= !strcmp(alias->alias.member, "annotations");
        else
            PUSH(parser->arena, &node->items, close_node(parser, alias));
    } while (take_symbol(parser, ",") && !next_is(parser, ")"));
    if (has_brackets)
        expect_symbol(parser, ")");
    return close_node(parser, node);
}

static bool ends_statement(const Parser *parser) {
    return parser->token->kind == TOKEN_NEWLINE || next_is(parser, ";");
}

static Node *parse_simple_statement(Parser *parser) {
    static const char *const skipped[] = {"raise", "del", "global", "nonlocal"};
    Token first = *parser->token;
    for (size_t i = 0; i < COUNT_OF(skipped); i++) {
        if (take_symbol(parser, skipped[i])) {
            while (!ends_statement(parser))
                take_token(parser);
            return unsupported_node(parser, first.offset,
                                    arena_format(parser->arena, "'%s'", skipped[i]));
        }
    }
    if (next_is(parser, "import") || next_is(parser, "from"))
        return parse_import(parser);
    // A docstring is like a comment: it may hold anything, in any encoding.
    bool is_docstring = first.kind == TOKEN_STRING && parser->token[1].kind == TOKEN_NEWLINE &&
                        strcspn(parser->source->text + first.offset, "fF'\"") ==
                            strcspn(parser->source->text + first.offset, "'\"");
    if (is_docstring ? take_kind(parser, TOKEN_STRING) : take_symbol(parser, "pass"))
        return new_node(parser, NODE_PASS, first.offset);
    bool is_break = take_symbol(parser, "break");
    if (is_break || take_symbol(parser, "continue")) {
        if (!parser->loops)
            syntax_error(parser, first.offset, first.length, "'%s' is outside a loop",
                         is_break ? "break" : "continue");
        parser->has_break |= is_break;
        return new_node(parser, is_break ? NODE_BREAK : NODE_CONTINUE, first.offset);
    }
    if (take_symbol(parser, "return")) {
        if (!parser->function)
            syntax_error(parser, first.offset, first.length, "'return' is outside a function");
        parser->returns++;
        Node *node = new_node(parser, NODE_RETURN, first.offset);
        node->single.operand = ends_statement(parser) ? NULL : parse_expressions(parser);
        return close_node(parser, node);
    }
    if (take_symbol(parser, "assert")) {
        Node *node = new_node(parser, NODE_ASSERT, first.offset);
        node->pair.left = parse_expression(parser);
        node->pair.right = take_symbol(parser, ",") ? parse_expression(parser) : NULL;
        return close_node(parser, node);
    }
    return parse_assignment(parser);
}

static void parse_simple_line(Parser *parser, Nodes *block) {
    do {
        Node *node = parse_simple_statement(parser);
        PUSH(parser->arena, block, node);
    } while (take_symbol(parser, ";") && parser->token->kind != TOKEN_NEWLINE);
    if (!take_kind(parser, TOKEN_NEWLINE))
        expected_here(parser, "the end of the line");
}

// ---- Compound statements. Each of these nodes spans its header alone.

static void parse_statement(Parser *parser, Nodes *block);

static Nodes parse_block(Parser *parser) {
    Nodes block = {0};
    expect_symbol(parser, ":");
    if (!take_kind(parser, TOKEN_NEWLINE)) {
        parse_simple_line(parser, &block);
        return block;
    }
    if (!take_kind(parser, TOKEN_INDENT))
        expected_here(parser, "an indented block");
    deepen_syntax(parser);
    while (!take_kind(parser, TOKEN_DEDENT))
        parse_statement(parser, &block);
    parser->depth--;
    return block;
}

static Node *parse_branch(Parser *parser) {
    Node *node = new_node(parser, NODE_IF, take_token(parser).offset);
    node->control.test = parse_expressions(parser);
    close_node(parser, node);
    node->control.body = parse_block(parser);
    return node;
}

static Node *parse_if(Parser *parser) {
    Node *first = parse_branch(parser), *last = first;
    while (next_is(parser, "elif")) {
        Node *next = parse_branch(parser);
        PUSH(parser->arena, &last->control.otherwise, next);
        last = next;
    }
    if (take_symbol(parser, "else"))
        last->control.otherwise = parse_block(parser);
    return first;
}

static Node *parse_loop(Parser *parser, NodeKind kind) {
    Node *node = new_node(parser, kind, take_token(parser).offset);
    if (kind == NODE_FOR) {
        node->control.target = parse_targets(parser);
        expect_symbol(parser, "in");
    }
    node->control.test = parse_expressions(parser);
    close_node(parser, node);
    uint32_t returns = parser->returns;
    bool outer_has_break = parser->has_break;
    parser->has_break = false;
    parser->loops++;
    node->control.body = parse_block(parser);
    parser->loops--;
    node->control.holds_return = parser->returns != returns;
    node->control.holds_break = parser->has_break;
    parser->has_break = outer_has_break;
    if (take_symbol(parser, "else"))
        node->control.otherwise = parse_block(parser);
    return node;
}

void parse_formals(Parser *parser, Declaration *function, const char *closer) {
    FormalKind kind = FORMAL_PLAIN;
    for (; !next_is(parser, closer); take_token(parser)) {
        Formal formal = {.kind = take_symbol(parser, "**") ? FORMAL_KEYWORDS : kind};
        if (take_symbol(parser, "*")) {
            formal.kind = FORMAL_REST;
            kind = FORMAL_KEYWORD_ONLY;
        }
        if (!take_symbol(parser, "/") && !(formal.kind == FORMAL_REST && next_is(parser, ","))) {
            const Node *name = formal.name = parse_name(parser);
            Word *position =
                map_insert(parser->arena, &function->positions, name->text, name->length);
            if (position->number)
                syntax_error(parser, name->offset, name->length, "two parameters are named '%s'",
                             name->text);
            position->number = function->formals.count + 1;
            if (*closer == ')' && take_symbol(parser, ":"))
                formal.annotation = parse_annotation(parser);
            if (take_symbol(parser, "="))
                formal.default_value = parse_expression(parser);
            PUSH(parser->arena, &function->formals, formal);
        }
        if (!next_is(parser, ","))
            break;
    }
    expect_symbol(parser, closer);
}

// Skips a statement with all its clauses, without looking inside.
static Node *skip_compound(Parser *parser) {
    Token first = take_token(parser);
    Node *node = unsupported_node(parser, first.offset,
                                  arena_format(parser->arena, "'%.*s'", (int)first.length,
                                               parser->source->text + first.offset));
    bool has_clauses = token_is(parser, &first, "try");
    do {
        while (!take_kind(parser, TOKEN_NEWLINE))
            take_token(parser);
        for (int depth = 0; depth || parser->token->kind == TOKEN_INDENT;) {
            TokenKind kind = take_token(parser).kind;
            depth += (kind == TOKEN_INDENT) - (kind == TOKEN_DEDENT);
        }
    } while (has_clauses &&
             (next_is(parser, "except") || next_is(parser, "else") || next_is(parser, "finally")));
    return node;
}

static Node *parse_declaration(Parser *parser) {
    Declaration *declaration = NEW(parser->arena, Declaration);
    while (take_symbol(parser, "@")) {
        Node *decorator = parse_expression(parser);
        PUSH(parser->arena, &declaration->decorators, decorator);
        if (!take_kind(parser, TOKEN_NEWLINE))
            expected_here(parser, "the end of the line");
    }
    if (next_is(parser, "async"))
        return skip_compound(parser);
    bool is_class = take_symbol(parser, "class");
    if (!is_class)
        expect_symbol(parser, "def");
    Node *node = parse_name(parser);
    declaration->name = node->text;
    node->kind = is_class ? NODE_CLASS : NODE_FUNCTION;
    node->declaration = declaration;
    if (!is_class) {
        expect_symbol(parser, "(");
        parse_formals(parser, declaration, ")");
        declaration->returns = take_symbol(parser, "->") ? parse_annotation(parser) : NULL;
    } else if (next_is(parser, "(")) {
        Node *bases = parse_expression(parser);
        if (bases->kind != NODE_TUPLE || bases->items.count)
            node = unsupported_node(parser, bases->offset, "a base class");
    }
    Parser outer = *parser;
    parser->function = is_class ? NULL : declaration;
    parser->loops = 0;
    declaration->body = parse_block(parser);
    parser->function = outer.function;
    parser->loops = outer.loops;
    parser->returns = outer.returns;
    return node;
}

// `match` is a keyword only at the start of a line that ends in a colon.
static bool starts_match(const Parser *parser) {
    const Token *token = parser->token;
    if (token->length != 5 || strncmp(parser->source->text + token->offset, "match", 5) != 0)
        return false;
    while (token[1].kind != TOKEN_NEWLINE)
        token++;
    return token_is(parser, token, ":");
}

static void parse_statement(Parser *parser, Nodes *block) {
    Node *node = NULL;
    if (next_is(parser, "if"))
        node = parse_if(parser);
    else if (next_is(parser, "for") || next_is(parser, "while"))
        node = parse_loop(parser, next_is(parser, "for") ? NODE_FOR : NODE_WHILE);
    else if (next_is(parser, "@") || next_is(parser, "def") || next_is(parser, "class"))
        node = parse_declaration(parser);
    else if (next_is(parser, "try") || next_is(parser, "with") || next_is(parser, "async") ||
             starts_match(parser))
        node = skip_compound(parser);
    if (node)
        PUSH(parser->arena, block, node);
    else
        parse_simple_line(parser, block);
}

Nodes parse_source(Arena *arena, const Source *source, bool is_excerpt) {
    Parser parser = {.arena = arena, .source = source};
    parser.token = tokenize(&parser, 0, source->size, false);
    bool is_indented = is_excerpt && take_kind(&parser, TOKEN_INDENT);
    Nodes block = {0};
    while (parser.token->kind != (is_indented ? TOKEN_DEDENT : TOKEN_END))
        parse_statement(&parser, &block);
    return block;
}
