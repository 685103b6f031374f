// Turns objects into text, for `print`, assertions and Python's three ways to format.
//
// One walk serves both times. At compile time it writes text as Python does. For a message it
// leaves a hole for each scalar, which the device fills in.

#include <stdlib.h>
#include <string.h>

#include "front/builtin.h"

static Format checked_format(Stager *stager, const char *text, const Object *subject) {
    const char *types = !is_scalar(subject)                             ? "s"
                        : type_in(scalar_type(stager, subject), FLOATS) ? FLOAT_FORMATS
                                                                        : NUMBER_FORMATS;
    Format format = parse_format(text, types);
    if (!format.is_valid)
        reject(stager, "'%s' is not a format for %s", text, describe_object(stager, subject));
    return format;
}

// ---- The walk

typedef struct Writer {
    Text text;
    Message *message; // NULL at compile time
    Values values;
} Writer;

static void write_object(Stager *stager, Writer *writer, Object *object, const char *format,
                         bool as_repr);

static void write_hole(Stager *stager, Writer *writer, Object *scalar, const char *format) {
    checked_format(stager, format, scalar);
    Type given = scalar_type(stager, scalar);
    Value value = in_reach(stager, value_as(stager, scalar, given));
    Arena *lasting = stager->kernel->arena;
    Piece piece = {arena_string(lasting, text_string(&writer->text), writer->text.length), given,
                   *format ? arena_string(lasting, format, strlen(format)) : NULL};
    PUSH(lasting, &writer->message->pieces, piece);
    PUSH(stager->arena, &writer->values, value);
    writer->text = (Text){.arena = stager->arena};
}

static void write_scalar(Stager *stager, Writer *writer, Object *scalar, const char *format) {
    // A number with no format is shown as its default type would be.
    if (writer->message && (!is_number(scalar) || (!*format && scalar->kind != KIND_INTEGER))) {
        write_hole(stager, writer, scalar, format);
        return;
    }
    scalar = untyped(stager, scalar);
    if (!is_number(scalar))
        text_format(&writer->text, "<%s>", type_name(scalar_type(stager, scalar)));
    else if (scalar->kind == KIND_BOOLEAN && !*format)
        text_add(&writer->text, scalar->integer ? "True" : "False");
    else if (scalar->kind == KIND_FLOAT)
        format_float(&writer->text, checked_format(stager, format, scalar), real_of(scalar));
    else
        format_integer(&writer->text, checked_format(stager, format, scalar), scalar->integer);
}

static const char *quoted(Stager *stager, const char *string) {
    Text text = {.arena = stager->arena};
    const char *quote = strchr(string, '\'') && !strchr(string, '"') ? "\"" : "'";
    text_add(&text, quote);
    for (const char *c = string; *c; c++) {
        if (((unsigned char)*c < ' ' || *c == 0x7f) && !strchr("\n\r\t", *c)) {
            text_format(&text, "\\x%02x", *c);
            continue;
        }
        if (*c == *quote || strchr("\\\n\r\t", *c))
            text_add(&text, "\\");
        text_append(&text, *c == '\n' ? "n" : *c == '\r' ? "r" : *c == '\t' ? "t" : c, 1);
    }
    text_add(&text, quote);
    return text_string(&text);
}

static const char *first_characters(Arena *arena, const char *string, int count) {
    size_t length = 0;
    while (string[length] && ((string[length] & 0xC0) == 0x80 || count-- > 0))
        length++;
    return arena_string(arena, string, length);
}

static void write_string(Stager *stager, Text *text, const Object *string,
                         const char *specification, bool as_repr) {
    spend_steps(stager, (Integer)strlen(string->text) / 8);
    const char *body = as_repr ? quoted(stager, string->text) : string->text;
    Format format = checked_format(stager, specification, string);
    if (format.fill == '0' && format.align == '=') // a string has no sign to pad after
        format.align = '<';
    if (format.precision >= 0)
        body = first_characters(stager->arena, body, format.precision);
    format_padded(text, format, "", body);
}

static void write_items(Stager *stager, Writer *writer, Object *object, const char *format) {
    bool has_keys = object->kind == KIND_DICT || object->kind == KIND_STRUCT;
    // As in Taichi, a kernel prints a tuple as a list.
    bool is_tuple = object->kind == KIND_TUPLE && !writer->message;
    const char *brackets = has_keys ? "{}" : is_tuple ? "()" : "[]";
    Objects items = has_keys ? object->items : iterate_object(stager, object);
    text_append(&writer->text, brackets, 1);
    for (uint32_t i = 0; i < items.count; i++) {
        text_add(&writer->text, i ? ", " : "");
        if (has_keys) {
            Object *key = object->kind == KIND_DICT
                              ? object->keys->keys.items[i]
                              : string_object(stager, object->type->members.items[i].name);
            text_format(&writer->text, "%s: ", object_text(stager, key, true));
        }
        write_object(stager, writer, items.items[i], format, true);
    }
    text_format(&writer->text, "%s%c", is_tuple && items.count == 1 ? "," : "", brackets[1]);
}

static void write_object(Stager *stager, Writer *writer, Object *object, const char *format,
                         bool as_repr) {
    const DataType *type = object->kind == KIND_TYPE ? object->type : NULL;
    Object *text = object->kind == KIND_FOREIGN ? ask_text(stager, object, format, as_repr) : NULL;
    descend(stager);
    if (text)
        text_add(&writer->text, text->text);
    else if (is_scalar(object))
        write_scalar(stager, writer, object, format);
    else if (object->kind == KIND_STRING)
        write_string(stager, &writer->text, object, format, as_repr);
    else if (object->kind == KIND_FORMAT)
        for (uint32_t i = 0; i < object->items.count; i++)
            write_object(stager, writer, object->items.items[i], object->text, false);
    else if (is_container(object) || object->kind == KIND_MATRIX || object->kind == KIND_STRUCT)
        write_items(stager, writer, object, format);
    else if (type && type->kind == DATA_NUMERIC && !type->shape.rank)
        text_add(&writer->text, type_name(type->scalar));
    else if (is_tile(object) && writer->message)
        reject(stager,
               "cannot print a tile; store it in an array, or print a scalar such as its .sum()");
    else if (object->kind == KIND_ARRAY && writer->message)
        reject(stager, "cannot print a whole array; print its elements in a loop");
    else
        text_format(&writer->text, is_singleton(object) ? "%s" : "<%s>",
                    describe_object(stager, object));
    ascend(stager);
}

static const char *formatted_text(Stager *stager, Object *object, const char *format,
                                  bool as_repr) {
    Writer writer = {.text = {.arena = stager->arena}};
    spend_steps(stager, 8);
    write_object(stager, &writer, object, format, as_repr);
    return text_string(&writer.text);
}

const char *object_text(Stager *stager, Object *object, bool as_repr) {
    return formatted_text(stager, object, "", as_repr);
}

void emit_message(Stager *stager, MessageKind kind, Value condition, Objects parts) {
    Message message = {.kind = kind, .location = builder_here(stager)->location};
    Writer writer = {.text = {.arena = stager->arena}, .message = &message};
    for (uint32_t i = 0; i < parts.count; i++)
        write_object(stager, &writer, parts.items[i], "", false);
    Arena *lasting = stager->kernel->arena;
    Piece last = {arena_string(lasting, text_string(&writer.text), writer.text.length), AJ_NO_TYPE,
                  NULL};
    PUSH(lasting, &message.pieces, last);
    Value reached = in_reach(stager, condition);
    ir_message(builder_here(stager), kernel_add_message(stager->kernel, message), reached,
               writer.values);
}

// ---- Formatting

Object *format_field(Stager *stager, Object *value, const char *format, bool as_repr) {
    bool is_exact = is_text(value) ? value->kind == KIND_STRING
                                   : value->kind == KIND_INTEGER || (*format && is_number(value));
    if (!is_run_time(stager, value) && (is_exact || !stager->frame->is_staged || stager->is_static))
        return string_object(stager, formatted_text(stager, value, format, as_repr));
    Object *field = compound_object(stager, KIND_FORMAT, OBJECTS(value));
    field->text = format;
    return field;
}

Object *join_text(Stager *stager, Objects parts) {
    Object *joined = compound_object(stager, KIND_FORMAT, parts);
    joined->text = "";
    for (uint32_t i = 0; i < parts.count; i++)
        if (parts.items[i]->kind != KIND_STRING)
            return joined;
    return string_object(stager, object_text(stager, joined, false));
}

static void add_literal(Stager *stager, Object *parts, const char *text, size_t length) {
    add_item(stager, parts, string_object(stager, arena_string(stager->arena, text, length)));
}

// `%s` and `%r` take no sign and no zeros, and `size` applies to the text of any value. Only a text
// that is known by now can be cut short.
static Object *textual_field(Stager *stager, Object *value, bool is_left, const char *size,
                             bool as_repr) {
    Object *text = value->kind == KIND_FOREIGN ? ask_text(stager, value, "", as_repr) : NULL;
    text = text ? text : format_field(stager, value, "", as_repr);
    bool is_known = text->kind == KIND_STRING;
    int length = (int)(is_known ? strlen(size) : strcspn(size, "."));
    if (!length)
        return text;
    const char *format = arena_format(stager->arena, "%c%.*s", is_left ? '<' : '>', length, size);
    return format_field(stager, is_known ? text : value, format, as_repr && !is_known);
}

// `%d` drops a float's fraction.
static Object *whole_part(Stager *stager, Object *value) {
    if (value->kind == KIND_FLOAT)
        return call_with(stager, find_builtin(stager, "int"), OBJECTS(value));
    if (!is_numeric(value) || !type_in(scalar_type(stager, value), FLOATS))
        return value;
    return cast_object(stager, value, scalar_type(stager, value) == AJ_F64 ? AJ_I64 : AJ_I32);
}

// Reads a conversion such as "-8.3f", from after its `%`.
static Object *percent_field(Stager *stager, const char **cursor, Object *value) {
    const char *flags = arena_string(stager->arena, *cursor, strspn(*cursor, "-+ #0"));
    *cursor += strlen(flags);
    const char *size = arena_string(stager->arena, *cursor, strspn(*cursor, "0123456789."));
    *cursor += strlen(size);
    *cursor += strspn(*cursor, "lh");
    char type = take_one_of(cursor, "diuxXoeEfFgGsr");
    if (!type)
        reject(stager, "this '%%' begins no conversion; write '%%%%' for a percent sign");
    bool is_left = strchr(flags, '-');
    if (type == 's' || type == 'r')
        return textual_field(stager, value, is_left, size, type == 'r');
    value = concrete(stager, value);
    if (strchr("diu", type)) {
        value = whole_part(stager, value);
        type = 'd';
    }
    const char *sign = strchr(flags, '+') ? "+" : strchr(flags, ' ') ? " " : "";
    const char *format = arena_format(stager->arena, "%s%s%s%s%s%c", is_left ? "<" : "", sign,
                                      strchr(flags, '#') ? "#" : "",
                                      strchr(flags, '0') && !is_left ? "0" : "", size, type);
    return format_field(stager, value, format, false);
}

Object *format_percent(Stager *stager, const char *pattern, Object *operand) {
    Objects values = operand->kind == KIND_TUPLE ? operand->items : OBJECTS(operand);
    Object *parts = new_object(stager, KIND_LIST);
    uint32_t used = 0;
    for (const char *mark; (mark = strchr(pattern, '%')); pattern = mark) {
        add_literal(stager, parts, pattern, (size_t)(mark - pattern) + (mark[1] == '%'));
        if (*++mark == '%')
            mark++;
        else if (used < values.count)
            add_item(stager, parts, percent_field(stager, &mark, values.items[used++]));
        else
            reject_syntax(stager, "this format needs more than the %u values given", values.count);
    }
    if (used < values.count)
        reject_syntax(stager, "this format takes %u of the %u values given", used, values.count);
    add_literal(stager, parts, pattern, strlen(pattern));
    return join_text(stager, parts->items);
}

Object *format_braces(Stager *stager, const char *pattern, Objects positional, Object *named) {
    Object *parts = new_object(stager, KIND_LIST),
           *values = compound_object(stager, KIND_TUPLE, positional);
    int next = 0;
    for (const char *mark; (mark = strpbrk(pattern, "{}"));) {
        add_literal(stager, parts, pattern, (size_t)(mark - pattern) + (mark[1] == *mark));
        pattern = mark + 2;
        if (mark[1] == *mark)
            continue;
        const char *name = mark + 1, *end = name + strcspn(name, "{}"), *cursor = name;
        if (*mark == '}' || *end != '}')
            reject_syntax(stager,
                          "the braces of this format do not match; write '{{' or '}}' for a brace");
        size_t length = strcspn(name, "!:}");
        int position = length ? take_count(&cursor) : next++;
        Object *value =
            cursor == name + length
                ? get_item(stager, values, integer_object(stager, position))
                : get_item(stager, named,
                           string_object(stager, arena_string(stager->arena, name, length)));
        const char *format = name + strcspn(name, ":}");
        format += *format == ':';
        add_item(stager, parts,
                 format_field(stager, value,
                              arena_string(stager->arena, format, (size_t)(end - format)),
                              !strncmp(name + length, "!r", 2)));
        pattern = end + 1;
    }
    add_literal(stager, parts, pattern, strlen(pattern));
    return join_text(stager, parts->items);
}
