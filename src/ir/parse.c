// Reads the text form described in ir/text.h, by recursive descent. An instruction ends with
// its line. The parser checks only what it must to build a function; the rest is the verifier's.

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "ir/build.h"
#include "ir/text.h"

enum { DEEPEST_REGION = 1000 };

typedef struct Name {
    const char *text;
    size_t length;
} Name;

typedef struct Definition {
    Name name;
    Type type;
} Definition;

typedef VECTOR(Definition) Definitions;

typedef struct Parser {
    Arena *arena;
    const Source *source;
    const char *at;
    Kernel *kernel;
    Builder builder;
    Map names; // with their sigils: a value, or an array's or a scalar's index
    uint32_t depth;
} Parser;

static const Location *here(Parser *parser) {
    Location *location = NEW(parser->arena, Location);
    location->source = parser->source;
    location->offset = (uint32_t)(parser->at - parser->source->text);
    return location;
}

static _Noreturn void expected(Parser *parser, const char *what) {
    fail(parser->arena->environment, AJ_ERROR_COMPILE, here(parser), "expected %s", what);
}

// Skips blanks and comments within a line, and returns the next character.
static char peek(Parser *parser) {
    parser->at += strspn(parser->at, " \t\r");
    if (*parser->at == ';')
        parser->at += strcspn(parser->at, "\n");
    return *parser->at;
}

static bool accept(Parser *parser, char character) {
    bool found = peek(parser) == character;
    parser->at += found;
    return found;
}

static void expect(Parser *parser, char character) {
    if (!accept(parser, character))
        expected(parser, arena_format(parser->arena, "'%c'", character));
}

static void skip_lines(Parser *parser) {
    while (accept(parser, '\n'))
        ;
}

static Name peek_word(Parser *parser) {
    peek(parser);
    return (Name){parser->at, strcspn(parser->at, WORD_ENDS)};
}

static Name take_word(Parser *parser) {
    Name word = peek_word(parser);
    parser->at += word.length;
    return word;
}

static bool accept_word(Parser *parser, const char *word) {
    Name next = peek_word(parser);
    bool found = next.length == strlen(word) && !memcmp(next.text, word, next.length);
    parser->at += found ? next.length : 0;
    return found;
}

static uint32_t parse_count(Parser *parser) {
    char *end = NULL;
    if (!isdigit((unsigned char)peek(parser)))
        expected(parser, "a count");
    unsigned long long count = strtoull(parser->at, &end, 10);
    if (count > UINT32_MAX)
        expected(parser, "a smaller count");
    parser->at = end;
    return (uint32_t)count;
}

static Type parse_type(Parser *parser) {
    Name word = peek_word(parser);
    Type type = type_named(word.text, word.length);
    if (!type)
        expected(parser, "a type");
    parser->at += word.length;
    return type;
}

static const char *parse_string(Parser *parser) {
    Text text = {.arena = parser->arena};
    expect(parser, '"');
    for (; *parser->at != '"'; parser->at++) {
        bool escaped = *parser->at == '\\';
        parser->at += escaped;
        char character = *parser->at;
        if (!character || character == '\n')
            expected(parser, "the end of the string");
        if (escaped && character == 'n')
            character = '\n';
        if (escaped && character == 'u' && strspn(parser->at + 1, "0123456789abcdef") >= 4) {
            character = (char)strtol(arena_string(parser->arena, parser->at + 1, 4), NULL, 16);
            parser->at += 4;
        }
        text_append(&text, &character, 1);
    }
    parser->at++;
    return text_string(&text);
}

static Name parse_new_name(Parser *parser, char sigil) {
    if (peek(parser) != sigil)
        expected(parser, arena_format(parser->arena, "a name that starts with '%c'", sigil));
    if (parser->at[1] != '"')
        return take_word(parser);
    parser->at++;
    const char *name = arena_format(parser->arena, "%c%s", sigil, parse_string(parser));
    return (Name){name, strlen(name)};
}

static void bind(Parser *parser, Name name, uint32_t meaning) {
    map_insert(parser->arena, &parser->names, name.text, name.length)->number = meaning;
}

static uint32_t parse_known_name(Parser *parser, char sigil) {
    const char *start = peek_word(parser).text;
    Name name = parse_new_name(parser, sigil);
    const Word *meaning = map_find(&parser->names, name.text, name.length);
    if (!meaning) {
        parser->at = start;
        expected(parser, "a name that is defined");
    }
    return (uint32_t)meaning->number;
}

static void parse_array(Parser *parser) {
    Name name = parse_new_name(parser, '@');
    Array array = {.name = arena_string(parser->arena, name.text + 1, name.length - 1)};
    array.source = parser->kernel->arrays.count;
    array.type = parse_type(parser);
    expect(parser, '[');
    while (!accept(parser, ']')) {
        if (array.rank == AJ_MAX_RANK)
            expected(parser, "fewer axes");
        if (array.rank)
            expect(parser, ',');
        array.extents[array.rank++] = accept(parser, '?') ? AJ_ANY : (int64_t)parse_count(parser);
    }
    array.contiguous = !accept_word(parser, "strided");
    array.large = accept_word(parser, "large");
    if (accept_word(parser, "format")) {
        Name word = take_word(parser);
        array.format = format_named(word.text, word.length);
        if (!array.format)
            expected(parser, "a format");
        if (accept_word(parser, "wraps"))
            array.wraps = parse_type(parser);
    }
    uint32_t index = kernel_add_array(parser->kernel, array);
    Array *arrays = parser->kernel->arrays.items;
    if (accept_word(parser, "gradient")) {
        arrays[index].role = ARRAY_GRADIENT;
        arrays[index].source = parse_known_name(parser, '@');
        arrays[arrays[index].source].gradient = index;
    }
    if (accept_word(parser, "tangent")) {
        arrays[index].role = ARRAY_TANGENT;
        arrays[index].source = parse_known_name(parser, '@');
        arrays[arrays[index].source].tangent = index;
    }
    if (accept_word(parser, "overlaps"))
        arrays[index].group = arrays[parse_known_name(parser, '@')].group;
    bind(parser, name, index);
}

static void parse_scalar(Parser *parser) {
    Name name = parse_new_name(parser, '$');
    Scalar scalar = {.name = arena_string(parser->arena, name.text + 1, name.length - 1)};
    scalar.source = parser->kernel->scalars.count;
    scalar.type = parse_type(parser);
    bind(parser, name, kernel_add_scalar(parser->kernel, scalar));
}

static void parse_message(Parser *parser) {
    Message message = {.location = here(parser)};
    while (!accept_word(parser, message_kind_names[message.kind]))
        if (++message.kind == COUNT_OF(message_kind_names))
            expected(parser, "print, fault or warning");
    while (peek(parser) == '"') {
        Piece piece = {.text = parse_string(parser)};
        if (isalpha((unsigned char)peek(parser)))
            piece.type = parse_type(parser);
        if (accept(parser, ':'))
            piece.format = parse_string(parser);
        PUSH(parser->arena, &message.pieces, piece);
    }
    kernel_add_message(parser->kernel, message);
}

// The op of that name among the leaves, or among the instructions; OP_COUNT if there is none.
static Op accept_op(Parser *parser, bool leaf) {
    Op op = 0;
    for (; op < OP_COUNT; op++) {
        Form form = op_table[op].form;
        bool wanted = leaf ? form == FORM_LEAF && op > OP_ARRAY : form > FORM_BOUND;
        if (wanted && accept_word(parser, op_table[op].name))
            break;
    }
    return op;
}

static Value parse_constant(Parser *parser) {
    Name number = take_word(parser);
    expect(parser, ':');
    Type type = parse_type(parser);
    char *end = NULL;
    Bits bits = 0;
    if (number.length > 2 && number.text[1] == 'x')
        bits = bits_of_integer(type, (int64_t)strtoull(number.text, &end, 16));
    else if (type_in(type, FLOATS))
        bits = bits_of_float(type, strtod(number.text, &end));
    else
        bits = bits_of_integer(type, (int64_t)strtoull(number.text, &end, 10));
    if (!number.length || end != number.text + number.length) {
        parser->at = number.text;
        expected(parser, "a value");
    }
    return ir_constant(&parser->builder, type, bits);
}

static Value parse_value(Parser *parser) {
    char sigil = peek(parser);
    if (sigil == '%')
        return parse_known_name(parser, sigil);
    Instruction leaf = {0};
    if (sigil == '$' || sigil == '@') {
        leaf.op = sigil == '$' ? OP_SCALAR : OP_ARRAY;
        leaf.index = parse_known_name(parser, sigil);
        if (peek(parser) != ':')
            return (sigil == '$' ? ir_scalar : ir_array)(&parser->builder, leaf.index);
    } else {
        leaf.op = accept_op(parser, true);
    }
    if (leaf.op == OP_COUNT)
        return parse_constant(parser);
    if (leaf.op == OP_EXTENT || leaf.op == OP_STRIDE) {
        expect(parser, '(');
        leaf.index = parse_known_name(parser, '@');
        expect(parser, ',');
        leaf.axis = parse_count(parser);
        expect(parser, ')');
    }
    expect(parser, ':');
    leaf.type = parse_type(parser);
    return ir_leaf(&parser->builder, leaf);
}

static Values parse_values(Parser *parser) {
    Values values = {0};
    if (strchr("\n({}", peek(parser)))
        return values;
    do {
        Value value = parse_value(parser);
        PUSH(parser->arena, &values, value);
    } while (accept(parser, ','));
    return values;
}

static Definitions parse_definitions(Parser *parser) {
    Definitions definitions = {0};
    while (peek(parser) == '%') {
        Definition definition = {.name = take_word(parser)};
        expect(parser, ':');
        definition.type = parse_type(parser);
        PUSH(parser->arena, &definitions, definition);
        accept(parser, ',');
    }
    return definitions;
}

static Definitions parse_arguments(Parser *parser) {
    if (!accept(parser, '('))
        return (Definitions){0};
    Definitions arguments = parse_definitions(parser);
    expect(parser, ')');
    return arguments;
}

static void bind_values(Parser *parser, Definitions definitions, Values values) {
    if (definitions.count != values.count)
        expected(parser, arena_format(parser->arena, "%u values to be named", values.count));
    for (uint32_t i = 0; i < values.count; i++) {
        Type type = ir_type(parser->builder.function, values.items[i]);
        if (type != definitions.items[i].type) {
            parser->at = definitions.items[i].name.text;
            expected(parser, arena_format(parser->arena, "the type %s", type_name(type)));
        }
        bind(parser, definitions.items[i].name, values.items[i]);
    }
}

static Values parse_block(Parser *parser);

static Values parse_control(Parser *parser, Op op, Values operands) {
    Builder *builder = &parser->builder;
    ir_begin(builder, op, operands);
    bind_values(parser, parse_arguments(parser), builder->region->arguments);
    Values yields = parse_block(parser);
    if (op == OP_IF && accept_word(parser, "else")) {
        ir_begin_else(builder, yields);
        yields = parse_block(parser);
    }
    return ir_end(builder, yields);
}

static void parse_instruction(Parser *parser) {
    parser->builder.location = here(parser);
    Definitions defined = parse_definitions(parser);
    if (defined.count)
        expect(parser, '=');
    Instruction instruction = {.op = accept_op(parser, false)};
    if (instruction.op == OP_COUNT)
        expected(parser, "an op");
    uint32_t numbers[3] = {0};
    for (size_t i = 0; i < COUNT_OF(numbers) && accept(parser, '#'); i++)
        numbers[i] = parse_count(parser);
    if (op_is(instruction.op, TILED)) {
        instruction.tile =
            (TileSize){(uint16_t)numbers[0], (uint16_t)numbers[1], (uint16_t)numbers[2]};
    } else {
        instruction.index = numbers[0];
        instruction.axis = numbers[1];
    }
    instruction.operands = parse_values(parser);
    if (op_region_count(instruction.op)) {
        bind_values(parser, defined, parse_control(parser, instruction.op, instruction.operands));
        return;
    }
    instruction.type = defined.count ? defined.items[0].type : AJ_NO_TYPE;
    Value value = ir_append(&parser->builder, instruction);
    bind_values(parser, defined, defined.count ? VALUES(value) : NO_VALUES);
}

static Values parse_block(Parser *parser) {
    if (++parser->depth > DEEPEST_REGION)
        expected(parser, "less nesting");
    Values yields = {0};
    expect(parser, '{');
    for (skip_lines(parser); peek(parser) != '}'; skip_lines(parser)) {
        if (accept_word(parser, "yield")) {
            yields = parse_values(parser);
            skip_lines(parser);
            break;
        }
        parse_instruction(parser);
    }
    expect(parser, '}');
    parser->depth--;
    return yields;
}

Function *parse_ir(Arena *arena, const char *text) {
    size_t size = strlen(text);
    const Source *source = source_create(arena, "<ir>", arena_string(arena, text, size), size);
    Parser parser = {.arena = arena, .source = source, .at = source->text};
    parser.kernel = kernel_create(arena, "kernel");
    parser.builder = builder_for(function_create(arena, parser.kernel));

    for (skip_lines(&parser); !accept_word(&parser, "function"); skip_lines(&parser)) {
        if (accept_word(&parser, "array"))
            parse_array(&parser);
        else if (accept_word(&parser, "scalar"))
            parse_scalar(&parser);
        else if (accept_word(&parser, "message"))
            parse_message(&parser);
        else
            expected(&parser, "array, scalar, message or function");
    }
    Definitions arguments = parse_arguments(&parser);
    for (uint32_t i = 0; i < arguments.count; i++)
        bind(&parser, arguments.items[i].name,
             ir_argument(&parser.builder, arguments.items[i].type));
    ir_return(&parser.builder, parse_block(&parser));
    skip_lines(&parser);
    if (peek(&parser))
        expected(&parser, "the end of the text");
    return parser.builder.function;
}
