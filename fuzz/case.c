#include "case.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "front/front.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { LONGEST_BLOCK = 1 << 22 };

Type derivative_type(const Block *block) { return block->type == AJ_F64 ? AJ_F64 : AJ_F32; }

Bits block_value(const Block *block, const char *data, uint32_t position) {
    size_t element = position / block->channels;
    Bits bits = load_bits(block->type, data + element * type_size(block->type));
    return block->channels > 1 ? bits >> 10 * (position % block->channels) & 1023 : bits;
}

void window_reach(const Window *window, int64_t *lowest, int64_t *highest) {
    *lowest = *highest = window->offset;
    for (int axis = 0; axis < window->rank; axis++) {
        int64_t span = MAX(window->shape[axis] - 1, 0) * window->strides[axis];
        *(span < 0 ? lowest : highest) += span;
    }
}

// ---- Writing

const char *spell_number(Arena *arena, Type type, Bits bits) {
    if (!type_in(type, FLOATS))
        return type == AJ_U64 ? arena_format(arena, "%" PRIu64, bits)
                              : arena_format(arena, "%" PRId64, integer_of_bits(type, bits));
    double value = float_of_bits(type, bits);
    if (isnan(value))
        return "nan";
    for (int digits = fabs(value) < 1000 ? 3 : 1;; digits++) {
        const char *text = arena_format(arena, "%.*g", digits, value);
        if (bits_of_float(type, strtod(text, NULL)) == bits)
            return text;
    }
}

void write_block(Text *text, const Block *block) {
    text_format(text, "# block %s %s %u %s %u%s\n", block->name, type_name(block->type),
                block->count, flavour_names[block->flavour], block->seed,
                block->has_derivative ? " derivative" : "");
}

static void write_list(Text *text, const char *label, const int64_t *list, int count) {
    for (int i = 0; i < count; i++)
        text_format(text, "%s%" PRId64, i ? "," : label, list[i]);
}

void write_argument(Text *text, const Argument *argument) {
    const Window *window = &argument->window;
    if (!argument->block) {
        text_format(text, "# number %s %s\n", argument->name,
                    spell_number(text->arena, argument->type, argument->bits));
        return;
    }
    text_format(text, "# view %s %s offset %" PRId64, argument->name, argument->block->name,
                window->offset);
    write_list(text, " shape ", window->shape, window->rank);
    write_list(text, " strides ", window->strides, window->rank);
    text_add(text, "\n");
}

// ---- Reading the comments

typedef struct Reader {
    Arena *arena;
    Case *subject;
    const Signature *signature;
    Location line;
    const char *next; // in that line
} Reader;

static _Noreturn void expected(const Reader *reader, const char *what) {
    fail(reader->arena->environment, AJ_ERROR_ARGUMENT,
         arena_copy(reader->arena, &reader->line, sizeof reader->line), "expected %s", what);
}

// Empty at the end of the line.
static const char *next_word(Reader *reader) {
    const char *start = reader->next + strspn(reader->next, " \t,");
    reader->next = start + strcspn(start, " \t,\r\n");
    return arena_string(reader->arena, start, (size_t)(reader->next - start));
}

static bool accept_word(Reader *reader, const char *word) {
    const char *before = reader->next;
    if (!strcmp(next_word(reader), word))
        return true;
    reader->next = before;
    return false;
}

static Bits next_number(Reader *reader, Type type) {
    const char *word = next_word(reader);
    char *end = NULL;
    Bits bits = type_in(type, FLOATS) ? bits_of_float(type, strtod(word, &end))
                                      : bits_of_integer(type, (int64_t)strtoull(word, &end, 10));
    if (!*word || *end)
        expected(reader, arena_format(reader->arena, "a number of %s", type_name(type)));
    return bits;
}

static int64_t next_size(Reader *reader, int64_t least) {
    int64_t size = (int64_t)next_number(reader, AJ_I64);
    if (size < least || size > LONGEST_BLOCK)
        expected(reader, arena_format(reader->arena, "a number from %" PRId64 " to %d", least,
                                      LONGEST_BLOCK));
    return size;
}

static void read_block(Reader *reader) {
    Block *block = NEW(reader->arena, Block);
    block->name = next_word(reader);
    const char *type = next_word(reader);
    if (!(block->type = type_named(type, strlen(type))))
        expected(reader, "a block's name and type");
    block->count = (uint32_t)next_size(reader, 1);
    while (!accept_word(reader, flavour_names[block->flavour]))
        if (++block->flavour == FLAVOUR_COUNT)
            expected(reader, "zeros, counting, small, moderate or wild");
    block->seed = (uint32_t)next_number(reader, AJ_U32);
    block->has_derivative = accept_word(reader, "derivative");
    block->position = reader->subject->blocks.count;
    block->channels = 1;
    PUSH(reader->arena, &reader->subject->blocks, block);
}

static uint32_t read_parameter(Reader *reader) {
    for (uint32_t i = 0; i < reader->signature->parameters.count; i++) {
        const aj_parameter *parameter = &reader->signature->parameters.items[i].description;
        if (accept_word(reader, parameter->name)) {
            reader->subject->arguments.items[i] =
                (Argument){.name = parameter->name, .type = parameter->type};
            return i;
        }
    }
    expected(reader, "the name of one of the kernel's parameters");
}

static void read_view(Reader *reader) {
    Case *subject = reader->subject;
    uint32_t position = read_parameter(reader);
    const Parameter *parameter = &reader->signature->parameters.items[position];
    Argument *argument = &subject->arguments.items[position];
    for (uint32_t i = 0; i < subject->blocks.count && !argument->block; i++)
        if (accept_word(reader, subject->blocks.items[i]->name))
            argument->block = subject->blocks.items[i];
    if (!argument->block || !accept_word(reader, "offset"))
        expected(reader, "the name of an earlier block, and 'offset'");
    Window *window = &argument->window;
    window->offset = next_size(reader, 0);
    if (accept_word(reader, "shape"))
        while (window->rank < AJ_MAX_RANK - 1 && !accept_word(reader, "strides"))
            window->shape[window->rank++] = next_size(reader, 0);
    for (int axis = 0; axis < window->rank; axis++)
        window->strides[axis] = next_size(reader, -LONGEST_BLOCK);

    int64_t lowest = 0, highest = 0;
    window_reach(window, &lowest, &highest);
    if (lowest < 0 || highest >= argument->block->count)
        expected(reader, "a view that lies inside its block");
    const aj_parameter *wanted = &parameter->description;
    if (wanted->kind == AJ_PARAMETER_VALUE ||
        (wanted->type && wanted->type != argument->block->type) ||
        (wanted->rank != AJ_ANY && wanted->rank + wanted->element_rank != window->rank))
        expected(reader, "a view of the parameter's type and rank");
    if (format_is_packed(parameter->format))
        argument->block->channels = format_table[parameter->format].channels;
}

static void read_number(Reader *reader) {
    uint32_t position = read_parameter(reader);
    const aj_parameter *wanted = &reader->signature->parameters.items[position].description;
    if (wanted->kind != AJ_PARAMETER_VALUE || wanted->element_rank)
        expected(reader, "the name of a scalar parameter");
    reader->subject->arguments.items[position].bits = next_number(reader, wanted->type);
}

static void read_comments(Reader *reader) {
    const char *text = reader->line.source->text;
    for (const char *line = text; *line; line += strspn(line, "\r\n")) {
        reader->line.offset = (uint32_t)(line - text);
        reader->line.length = (uint32_t)strcspn(line, "\r\n");
        reader->next = line;
        line += reader->line.length;
        if (!accept_word(reader, "#"))
            continue;
        if (accept_word(reader, "block"))
            read_block(reader);
        else if (accept_word(reader, "view"))
            read_view(reader);
        else if (accept_word(reader, "number"))
            read_number(reader);
        else if (accept_word(reader, "launches"))
            reader->subject->launches = (uint32_t)next_size(reader, 1);
        else if (accept_word(reader, "checks"))
            reader->subject->checks = CHECKS_ON;
        else if (accept_word(reader, "debug"))
            reader->subject->checks = CHECKS_DEBUG;
    }
}

static void fill_block(Arena *arena, Block *block) {
    Dice dice = {block->seed};
    uint32_t size = type_size(block->type);
    block->data = arena_allocate(arena, block->count, size);
    for (uint32_t i = 0; i < block->count; i++)
        store_bits(block->type, block->data + (size_t)i * size,
                   roll_number(&dice, block->type, block->flavour, i));
    block->seeds = NEW_ARRAY(arena, double, value_count(block));
    for (uint32_t i = 0; i < value_count(block); i++)
        block->seeds[i] = block->flavour <= FLAVOUR_COUNTING ? 1 : roll_between(&dice, -8, 8) / 4.0;
}

// ---- Staging

// Each parameter gets an array of its own, since only passes care which of them overlap.
static Binding declare(Kernel *kernel, const Parameter *parameter, const Argument *argument,
                       uint32_t source) {
    aj_parameter seen = parameter_as_seen(parameter);
    if (!argument->name)
        fail(kernel->arena->environment, AJ_ERROR_ARGUMENT, parameter->location,
             "no '# view' or '# number' line gives '%s'", seen.name);
    if (!argument->block) {
        Scalar scalar = {seen.name, SCALAR_ARGUMENT, source, 0, seen.type};
        return (Binding){BINDING_SCALARS, kernel_add_scalar(kernel, scalar), seen.type, 0};
    }
    const Window *window = &argument->window;
    Array array = {.name = seen.name,
                   .source = source,
                   .type = seen.type ? seen.type : argument->block->type,
                   .rank = (uint32_t)window->rank + format_is_packed(parameter->format),
                   .element_rank = (uint32_t)seen.element_rank,
                   .format = parameter->format};
    for (int axis = 0; axis < (int)array.rank; axis++) {
        bool is_fixed =
            seen.kind == AJ_PARAMETER_TEMPLATE || array.rank - axis <= array.element_rank;
        int64_t extent = axis < window->rank ? window->shape[axis] : argument->block->channels;
        array.extents[axis] = is_fixed ? extent : AJ_ANY;
    }
    return (Binding){BINDING_ARRAY, kernel_add_array(kernel, array), array.type, 0};
}

Case *read_case(Arena *arena, const char *name, const char *text) {
    text += strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) ? 0 : strlen(BYTE_ORDER_MARK);
    const Source *source = source_create(arena, name, text, strlen(text));
    KernelFile *file = kernel_file_open(arena, prelude_create(arena, USUAL_DEFAULTS), source);
    const Signature *signature = kernel_file_find(file, "case");
    uint32_t count = signature->parameters.count;

    Case *subject = NEW(arena, Case);
    subject->name = name;
    subject->text = text;
    subject->launches = 1;
    subject->arguments.items = NEW_ARRAY(arena, Argument, count);
    subject->arguments.count = count;
    read_comments(&(Reader){arena, subject, signature, {.source = source}, NULL});
    for (uint32_t i = 0; i < subject->blocks.count; i++)
        fill_block(arena, subject->blocks.items[i]);

    Kernel *kernel = kernel_create(arena, signature->name);
    Binding *bindings = NEW_ARRAY(arena, Binding, count);
    for (uint32_t i = 0; i < count; i++)
        bindings[i] =
            declare(kernel, &signature->parameters.items[i], &subject->arguments.items[i], i);
    subject->staged = stage_kernel(arena, kernel, signature, bindings, false);
    return subject;
}
