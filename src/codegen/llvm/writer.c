#include "codegen/llvm/writer.h"

#include <string.h>

#define IN_SPACE(space) [POINTER_INTO(space)] = {"ptr addrspace(" #space ")", "p" #space}

static const struct {
    const char *name, *mangled;
} spellings[TYPE_COUNT + LAST_ADDRESS_SPACE] = {
    [POINTER] = {"ptr", "p0"},
    [AJ_U1] = {"i1", "i1"},
    [AJ_I8] = {"i8", "i8"},
    [AJ_U8] = {"i8", "i8"},
    [AJ_I16] = {"i16", "i16"},
    [AJ_U16] = {"i16", "i16"},
    [AJ_I32] = {"i32", "i32"},
    [AJ_U32] = {"i32", "i32"},
    [AJ_I64] = {"i64", "i64"},
    [AJ_U64] = {"i64", "i64"},
    [AJ_F16] = {"half", "f16"},
    [AJ_BF16] = {"bfloat", "bf16"},
    [AJ_F32] = {"float", "f32"},
    [AJ_F64] = {"double", "f64"},
    IN_SPACE(1),
    IN_SPACE(2),
    IN_SPACE(3),
    IN_SPACE(4),
    IN_SPACE(5),
};

// Most of the text is small numbers, and printf would be most of the time.
static void add_number(Text *text, uint64_t number) {
    char digits[20];
    size_t start = sizeof(digits);
    do
        digits[--start] = (char)('0' + number % 10);
    while (number /= 10);
    text_append(text, digits + start, sizeof(digits) - start);
}

static void add_type(Text *text, Term term) {
    if (term.lanes == 1) {
        text_add(text, spellings[term.type].name);
        return;
    }
    text_add(text, "<");
    add_number(text, term.lanes);
    text_add(text, " x ");
    text_add(text, spellings[term.type].name);
    text_add(text, ">");
}

static void add_term(Text *text, char code, Term term) {
    if (code != 'n')
        add_type(text, term);
    if (code == 'v')
        text_add(text, " ");
    if (code != 't')
        text_add(text, term.name);
}

static void add_formatted(Text *text, const char *format, va_list arguments) {
    for (const char *mark; (mark = strchr(format, '$')); format = mark + 2) {
        text_append(text, format, (size_t)(mark - format));
        if (mark[1] == 's')
            text_add(text, va_arg(arguments, const char *));
        else if (mark[1] == 'u')
            add_number(text, va_arg(arguments, uint32_t));
        else
            add_term(text, mark[1], va_arg(arguments, Term));
    }
    text_add(text, format);
}

static void add_line(Text *text, const char *start, const char *format, va_list arguments) {
    text_add(text, start);
    add_formatted(text, format, arguments);
    text_add(text, "\n");
}

static void start_piece(Writer *writer) {
    writer->out = NEW(writer->arena, Text);
    writer->out->arena = writer->arena;
    PUSH(writer->arena, &writer->pieces, writer->out);
}

Text *leave_gap(Writer *writer) {
    Text *gap = writer->out;
    start_piece(writer);
    return gap;
}

bool claim_function(LlvmText *module, const char *name) {
    return map_insert(module->text.arena, &module->functions, name, strlen(name))->number++ == 0;
}

Writer begin_function(LlvmText *module, const char *signature, ...) {
    Writer writer = {.arena = module->text.arena, .module = module};
    start_piece(&writer);
    text_add(writer.out, "\ndefine ");
    va_list arguments;
    va_start(arguments, signature);
    add_formatted(writer.out, signature, arguments);
    va_end(arguments);
    text_add(writer.out, " #0 {\n");
    start_piece(&writer); // variables go at the end of the first
    return writer;
}

void end_function(Writer *writer) {
    text_add(writer->out, "}\n");
    for (uint32_t i = 0; i < writer->pieces.count; i++) {
        const Text *piece = writer->pieces.items[i];
        text_append(&writer->module->text, piece->data, piece->length);
    }
}

void emit(Writer *writer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_line(writer->out, "  ", format, arguments);
    va_end(arguments);
}

Term assign(Writer *writer, Type type, uint32_t lanes, const char *format, ...) {
    Text *out = writer->out;
    text_add(out, "  ");
    size_t start = out->length;
    text_add(out, "%t");
    add_number(out, writer->names++);
    Term result = {type, lanes,
                   arena_string(writer->arena, out->data + start, out->length - start)};
    va_list arguments;
    va_start(arguments, format);
    add_line(out, " = ", format, arguments);
    va_end(arguments);
    return result;
}

static void add_terms(Text *text, char code, const Term *terms, size_t count) {
    for (size_t i = 0; i < count; i++) {
        text_add(text, i ? ", " : "");
        add_term(text, code, terms[i]);
    }
}

const char *list_terms(Writer *writer, const Term *terms, size_t count) {
    Text list = {.arena = writer->arena};
    add_terms(&list, 'v', terms, count);
    return text_string(&list);
}

// Appends "result @name(arguments)", with each argument as `code` spells it.
static void add_call(Text *text, Term result, const char *name, char code, const Term *arguments,
                     size_t count) {
    if (result.name)
        add_type(text, result);
    else
        text_add(text, "void");
    text_format(text, " @%s(", name);
    add_terms(text, code, arguments, count);
    text_add(text, ")");
}

Term call_intrinsic(Writer *writer, Term result, const char *name, const Term *arguments,
                    size_t count) {
    if (claim_function(writer->module, name)) {
        text_add(&writer->module->text, "declare ");
        add_call(&writer->module->text, result, name, 't', arguments, count);
        text_add(&writer->module->text, "\n");
    }
    Text call = {.arena = writer->arena};
    add_call(&call, result, name, 'v', arguments, count);
    if (result.name)
        return assign(writer, result.type, result.lanes, "call $s", call.data);
    emit(writer, "call $s", call.data);
    return result;
}

const char *mangled(Writer *writer, Term term) {
    const char *element = spellings[term.type].mangled;
    return term.lanes == 1 ? element : arena_format(writer->arena, "v%u%s", term.lanes, element);
}

Term constant(Writer *writer, Type type, uint32_t lanes, Bits bits) {
    if (bits == 0)
        return (Term){type, lanes, "zeroinitializer"};
    // A float is spelled by its bits, which keeps NaNs exact and is the same in every locale.
    Text text = {.arena = writer->arena};
    if (type_in(type, FLOATS))
        text_format(&text, "bitcast (i%u %llu to %s)", type_width(type), (unsigned long long)bits,
                    spellings[type].name);
    else
        add_number(&text, bits);
    return splat(writer, (Term){type, 1, text.data}, lanes);
}

Term constant_like(Writer *writer, Term like, Bits bits) {
    return constant(writer, like.type, like.lanes, bits);
}

Term constant_table(Writer *writer, const uint64_t *numbers, uint32_t count) {
    Text *text = &writer->module->text;
    const char *name = arena_format(writer->arena, "@table.%u", writer->module->tables++);
    text_format(text, "\n%s = private constant [%u x i64] [", name, count);
    for (uint32_t i = 0; i < count; i++) {
        text_add(text, i ? ", i64 " : "i64 ");
        add_number(text, numbers[i]);
    }
    text_add(text, "]\n");
    return (Term){POINTER, 1, name};
}

Term steps(Writer *writer, Type type, uint32_t lanes, int64_t stride) {
    Text text = {.arena = writer->arena};
    for (uint32_t lane = 0; lane < lanes; lane++) {
        text_add(&text, lane ? ", " : "<");
        text_add(&text, spellings[type].name);
        text_add(&text, " ");
        add_number(&text, bits_of_integer(type, (int64_t)((uint64_t)stride * lane)));
    }
    text_add(&text, ">");
    return (Term){type, lanes, text.data};
}

// Without mask registers a comparison gives 32-bit lanes, which LLVM would pack into narrower ones
// to cross between blocks, and unpack again for each use.
static bool is_held_wide(const Writer *writer, Type type, uint32_t lanes) {
    return type == AJ_U1 && lanes > 1 && !writer->module->has_mask_registers;
}

static Term widen_mask(Writer *writer, Term mask) {
    return assign(writer, AJ_I32, mask.lanes, "sext $v to $t", mask,
                  (Term){AJ_I32, mask.lanes, NULL});
}

static Term mask_of_wide(Writer *writer, Term wide) {
    return assign(writer, AJ_U1, wide.lanes, "icmp slt $v, zeroinitializer", wide);
}

Term splat(Writer *writer, Term scalar, uint32_t lanes) {
    if (lanes == 1)
        return scalar;
    if (is_held_wide(writer, scalar.type, lanes))
        return mask_of_wide(writer, splat(writer, widen_mask(writer, scalar), lanes));
    Term vector = {scalar.type, lanes, "undef"};
    Term first = assign(writer, scalar.type, lanes, "insertelement $v, $v, i32 0", vector, scalar);
    return assign(writer, scalar.type, lanes, "shufflevector $v, $v, <$u x i32> zeroinitializer",
                  first, vector, lanes);
}

Term shuffle(Writer *writer, Term a, Term b, const int *indices, uint32_t count) {
    Text list = {.arena = writer->arena};
    for (uint32_t i = 0; i < count; i++) {
        text_add(&list, i ? ", i32 " : "i32 ");
        if (indices[i] < 0)
            text_add(&list, "undef");
        else
            add_number(&list, (uint64_t)indices[i]);
    }
    return assign(writer, a.type, count, "shufflevector $v, $v, <$u x i32> <$s>", a, b, count,
                  list.data);
}

Term element_address(Writer *writer, Type type, Term base, Term index) {
    return assign(writer, base.type, MAX(base.lanes, index.lanes), "getelementptr $s, $v, $v",
                  spellings[type].name, base, index);
}

Term byte_address(Writer *writer, Term base, uint64_t offset) {
    return element_address(writer, AJ_U8, base, constant(writer, AJ_I64, 1, offset));
}

static uint32_t alignment(Type type) { return type == POINTER ? sizeof(void *) : type_size(type); }

Term load_from(Writer *writer, Type type, uint32_t lanes, Term address) {
    return assign(writer, type, lanes, "load $t, $v, align $u", (Term){type, lanes, NULL}, address,
                  alignment(type));
}

void store_to(Writer *writer, Term address, Term value) {
    emit(writer, "store $v, $v, align $u", value, address, alignment(value.type));
}

static const char *spell_array(Writer *writer, Term element, uint32_t count) {
    Text text = {.arena = writer->arena};
    add_type(&text, element);
    return count == 1 ? text.data : arena_format(writer->arena, "[%u x %s]", count, text.data);
}

Term reserve_stack(Writer *writer, Type type, uint32_t lanes, uint32_t count) {
    uint32_t space = writer->module->stack_space;
    Text *here = writer->out;
    writer->out = writer->pieces.items[0];
    Term element = {type, lanes, NULL};
    Term address = assign(writer, space ? POINTER_INTO(space) : POINTER, 1, "alloca $s$s",
                          spell_array(writer, element, count),
                          space ? arena_format(writer->arena, ", addrspace(%u)", space) : "");
    writer->out = here;
    return address;
}

Variable new_variable(Writer *writer, Type type, uint32_t lanes) {
    Type held = is_held_wide(writer, type, lanes) ? AJ_I32 : type;
    return (Variable){type, lanes, reserve_stack(writer, held, lanes, 1)};
}

Variable variable_from(Writer *writer, Term initial) {
    Variable variable = new_variable(writer, initial.type, initial.lanes);
    set_variable(writer, variable, initial);
    return variable;
}

Term read_variable(Writer *writer, Variable variable) {
    if (!is_held_wide(writer, variable.type, variable.lanes))
        return load_from(writer, variable.type, variable.lanes, variable.address);
    return mask_of_wide(writer, load_from(writer, AJ_I32, variable.lanes, variable.address));
}

void set_variable(Writer *writer, Variable variable, Term value) {
    if (is_held_wide(writer, variable.type, variable.lanes))
        value = widen_mask(writer, value);
    store_to(writer, variable.address, value);
}

static void place_label(Writer *writer, Label label) { text_format(writer->out, "b%u:\n", label); }

static void jump(Writer *writer, Label target, Label next) {
    emit(writer, "br label %b$u", target);
    place_label(writer, next);
}

static Label branch(Writer *writer, Term condition, const char *weights) {
    Label then = writer->names++, otherwise = writer->names++;
    emit(writer, "br $v, label %b$u, label %b$u$s", condition, then, otherwise, weights);
    place_label(writer, then);
    return otherwise;
}

Label begin_if(Writer *writer, Term condition) { return branch(writer, condition, ""); }

Label begin_unlikely(Writer *writer, Term condition) {
    return branch(writer, condition, ", !prof !{!\"branch_weights\", i32 1, i32 200}");
}

Label begin_else(Writer *writer, Label open) {
    Label end = writer->names++;
    jump(writer, end, open);
    return end;
}

void end_if(Writer *writer, Label open) { jump(writer, open, open); }

Label begin_do(Writer *writer) {
    Label top = writer->names++;
    jump(writer, top, top);
    return top;
}

void end_do_while(Writer *writer, Label top, Term condition) {
    Label end = writer->names++;
    emit(writer, "br $v, label %b$u, label %b$u", condition, top, end);
    place_label(writer, end);
}
