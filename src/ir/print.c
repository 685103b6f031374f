// Writes the text form described in ir/text.h. Values are numbered afresh, leaves aside, so
// that equal functions print alike.

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "ir/text.h"

const char *const message_kind_names[] = {"print", "fault", "warning"};

// Of a kernel's arrays and scalars, with their sigils.
typedef struct Names {
    const char **arrays, **scalars;
} Names;

typedef struct Printer {
    Text *text;
    const Function *function;
    Names names;
    uint32_t *numbers;
    Value marked;
    const char *mark;
} Printer;

// A host may give any name, even one that is taken.
static const char *spell_name(Arena *arena, Map *taken, const char *sigil, const char *given) {
    const char *name = arena_format(arena, "%s%s", sigil, given);
    for (uint64_t earlier; (earlier = map_insert(arena, taken, name, strlen(name))->number++);)
        name = arena_format(arena, "%s'%" PRIu64, name, earlier);
    if (!strpbrk(name, WORD_ENDS))
        return name;
    Text text = {.arena = arena};
    text_add(&text, sigil);
    text_quote(&text, name + 1);
    return text.data;
}

static Names spell_names(Arena *arena, const Kernel *kernel) {
    Names names = {NEW_ARRAY(arena, const char *, kernel->arrays.count),
                   NEW_ARRAY(arena, const char *, kernel->scalars.count)};
    Map taken = {0};
    for (uint32_t i = 0; i < kernel->arrays.count; i++)
        names.arrays[i] = spell_name(arena, &taken, "@", kernel->arrays.items[i].name);
    for (uint32_t i = 0; i < kernel->scalars.count; i++)
        names.scalars[i] = spell_name(arena, &taken, "$", kernel->scalars.items[i].name);
    return names;
}

static void print_array(Text *text, const Kernel *kernel, Names names, uint32_t index) {
    const Array *array = &kernel->arrays.items[index];
    text_format(text, "array %s %s[", names.arrays[index], type_name(array->type));
    for (uint32_t axis = 0; axis < array->rank; axis++) {
        text_add(text, axis ? ", " : "");
        if (array->extents[axis] == AJ_ANY)
            text_add(text, "?");
        else
            text_format(text, "%" PRId64, array->extents[axis]);
    }
    text_format(text, "]%s%s", array->contiguous ? "" : " strided", array->large ? " large" : "");
    if (array->format)
        text_format(text, " format %s", format_table[array->format].name);
    if (array->format && array->wraps)
        text_format(text, " wraps %s", type_name(array->wraps));
    if (array->role == ARRAY_GRADIENT || array->role == ARRAY_TANGENT)
        text_format(text, " %s %s", array->role == ARRAY_GRADIENT ? "gradient" : "tangent",
                    names.arrays[array->source]);
    if (array->group != index)
        text_format(text, " overlaps %s", names.arrays[array->group]);
    text_add(text, "\n");
}

static void print_message(Text *text, const Message *message) {
    text_format(text, "message %s", message_kind_names[message->kind]);
    for (uint32_t i = 0; i < message->pieces.count; i++) {
        const Piece *piece = &message->pieces.items[i];
        text_add(text, " ");
        text_quote(text, piece->text ? piece->text : "");
        if (piece->type)
            text_format(text, " %s", type_name(piece->type));
        if (piece->type && piece->format) {
            text_add(text, ":");
            text_quote(text, piece->format);
        }
    }
    text_add(text, "\n");
}

void print_declarations(Text *text, const Kernel *kernel) {
    Names names = spell_names(text->arena, kernel);
    for (uint32_t i = 0; i < kernel->arrays.count; i++)
        print_array(text, kernel, names, i);
    for (uint32_t i = 0; i < kernel->scalars.count; i++)
        text_format(text, "scalar %s %s\n", names.scalars[i],
                    type_name(kernel->scalars.items[i].type));
    for (uint32_t i = 0; i < kernel->messages.count; i++)
        print_message(text, &kernel->messages.items[i]);
}

// A float gets the fewest digits that read back as the same bits.
static void print_constant(Text *text, Type type, Bits bits) {
    if (type_in(type, SIGNED)) {
        text_format(text, "%" PRId64, integer_of_bits(type, bits));
        return;
    }
    if (!type_in(type, FLOATS)) {
        text_format(text, "%" PRIu64, bits);
        return;
    }
    for (int digits = 6; digits <= 17; digits++) {
        char number[40];
        (void)snprintf(number, sizeof number, "%.*g", digits, float_of_bits(type, bits));
        if (bits_of_float(type, strtod(number, NULL)) == bits) {
            text_add(text, number);
            return;
        }
    }
    text_format(text, "0x%" PRIx64, bits);
}

static void print_value(Printer *printer, Value value) {
    Text *text = printer->text;
    const Kernel *kernel = printer->function->kernel;
    if (value == NO_VALUE || value >= printer->function->values.count) {
        text_add(text, "<none>");
        return;
    }
    const Instruction *leaf = ir_at(printer->function, value);
    if (leaf->region) {
        text_format(text, "%%%u", printer->numbers[value]);
        return;
    }
    if (leaf->op == OP_SCALAR || leaf->op == OP_ARRAY) {
        bool is_scalar = leaf->op == OP_SCALAR;
        text_add(text, (is_scalar ? printer->names.scalars : printer->names.arrays)[leaf->index]);
        if (leaf->type == (is_scalar ? kernel->scalars.items[leaf->index].type
                                     : kernel->arrays.items[leaf->index].type))
            return;
    } else if (leaf->op == OP_CONSTANT) {
        print_constant(text, leaf->type, leaf->bits);
    } else {
        text_add(text, op_table[leaf->op].name);
        if (leaf->op == OP_EXTENT || leaf->op == OP_STRIDE)
            text_format(text, "(%s, %u)", printer->names.arrays[leaf->index], leaf->axis);
    }
    text_format(text, ":%s", type_name(leaf->type));
}

static void print_operands(Printer *printer, Values values) {
    for (uint32_t i = 0; i < values.count; i++) {
        text_add(printer->text, i ? ", " : " ");
        print_value(printer, values.items[i]);
    }
}

static void print_definitions(Printer *printer, Values values) {
    for (uint32_t i = 0; i < values.count; i++)
        text_format(printer->text, "%s%%%u:%s", i ? ", " : "", printer->numbers[values.items[i]],
                    type_name(ir_type(printer->function, values.items[i])));
}

static void end_line(Printer *printer, Value value) {
    if (printer->mark && value == printer->marked)
        text_format(printer->text, " ; <-- %s", printer->mark);
    text_add(printer->text, "\n");
}

static void print_region(Printer *printer, const Region *region, int depth);

static void print_instruction(Printer *printer, Value value, int depth) {
    Text *text = printer->text;
    const Instruction *instruction = ir_at(printer->function, value);
    Op op = instruction->op;
    Values defined = instruction->type ? VALUES(value) : NO_VALUES;
    if (op_region_count(op))
        defined = instruction->control->results;
    text_format(text, "%*s", 2 * depth, "");
    print_definitions(printer, defined);
    text_format(text, "%s%s", defined.count ? " = " : "", op_table[op].name);
    if (op == OP_LOCAL || op == OP_SAVED || op == OP_FITS || op == OP_DOUBT || op == OP_CAUTION ||
        op == OP_MESSAGE || op == OP_AHEAD || op == OP_COMMON || op == OP_BARRIER ||
        op == OP_SLOT ||
        ((op == OP_DETACH || op_table[op].form == FORM_NATIVE) && instruction->index))
        text_format(text, " #%u", instruction->index);
    if ((op == OP_SAVED || op == OP_COMMON) && instruction->axis)
        text_format(text, " #%u", instruction->axis);
    if (op_is(op, TILED) && op != OP_TRANSPOSE)
        text_format(text, " #%u #%u", instruction->tile.rows, instruction->tile.columns);
    if (op == OP_PRODUCT)
        text_format(text, " #%u", instruction->tile.depth);
    print_operands(printer, instruction->operands);
    if (!op_region_count(op)) {
        end_line(printer, value);
        return;
    }
    const Region *regions = instruction->control->regions;
    print_region(printer, &regions[0], depth);
    if (regions[1].body.count || regions[1].yields.count) {
        text_add(text, " else");
        print_region(printer, &regions[1], depth);
    }
    text_add(text, "\n");
}

static void print_region(Printer *printer, const Region *region, int depth) {
    Text *text = printer->text;
    if (region->arguments.count) {
        text_add(text, " (");
        print_definitions(printer, region->arguments);
        text_add(text, ")");
    }
    text_add(text, " {");
    end_line(printer, region->owner);
    for (uint32_t i = 0; i < region->body.count; i++)
        print_instruction(printer, region->body.items[i], depth + 1);
    if (region->yields.count) {
        text_format(text, "%*syield", 2 * depth + 2, "");
        print_operands(printer, region->yields);
        text_add(text, "\n");
    }
    text_format(text, "%*s}", 2 * depth, "");
}

void print_marked_function(Text *text, const Function *function, Value marked, const char *mark) {
    uint32_t *numbers = NEW_ARRAY(text->arena, uint32_t, function->values.count);
    uint32_t count = 0;
    for (Value value = 1; value < function->values.count; value++)
        if (!ir_is_leaf(function, value) && ir_type(function, value))
            numbers[value] = ++count;
    Printer printer = {text,    function, spell_names(text->arena, function->kernel),
                       numbers, marked,   mark};
    text_add(text, "function");
    print_region(&printer, &function->body, 0);
    text_add(text, "\n");
}

void print_function(Text *text, const Function *function) {
    print_marked_function(text, function, NO_VALUE, NULL);
}
