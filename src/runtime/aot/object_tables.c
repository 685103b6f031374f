// The tables of driver/tables.h, as C. Members go by position, since C++ must read them too.

#include <inttypes.h>
#include <string.h>

#include "runtime/aot/c_text.h"
#include "runtime/aot/driver/tables.h"
#include "runtime/aot/object.h"
#include "runtime/messages.h"

enum {
    // A call knows nothing of the last, and room that is not touched costs little.
    GUESSED_DEPTH = 1024,
    GUESSED_BYTES = 1 << 20,
};

// In the order of ajd_kernel.
typedef enum TableKind {
    ARRAYS,
    INPUTS,
    OPERANDS,
    CODES,
    STREAMS,
    TASKS,
    STEPS,
    PIECES,
    MESSAGES,
    TABLE_COUNT
} TableKind;

typedef struct Tabler {
    const Object *object;
    const Kernel *kernel;
    Arena *arena;
    Text rows[TABLE_COUNT];
    uint32_t counts[TABLE_COUNT];
} Tabler;

PRINTF(3) static void add_row(Tabler *tabler, TableKind table, const char *format, ...) {
    bool is_short = table == INPUTS || table == OPERANDS;
    Text *rows = &tabler->rows[table];
    rows->arena = tabler->arena;
    text_add(rows, is_short && tabler->counts[table] % 10 ? " " : "\n        ");
    va_list arguments;
    va_start(arguments, format);
    text_format_list(rows, format, arguments);
    va_end(arguments);
    text_add(rows, ",");
    tabler->counts[table]++;
}

// Those from `first` on.
static const char *rows_since(const Tabler *tabler, TableKind table, uint32_t first) {
    return arena_format(tabler->arena, "{%u, %u}", first, tabler->counts[table] - first);
}

static const char *place_of(const Tabler *tabler, const Location *location) {
    location = user_location(location);
    return c_string(tabler->arena,
                    location ? arena_format(tabler->arena, "%s:%u:%u: ", location->source->name,
                                            location_line(location), location_column(location))
                             : "");
}

// A packed format has an axis of channels, which offsets count and memory lacks.
static void add_array(Tabler *tabler, const Array *array, const Seat *seat) {
    uint32_t size = type_size(array->format ? format_table[array->format].raw : array->type);
    uint64_t scalars = 1;
    for (uint32_t axis = open_axes(array); axis < array->rank; axis++)
        scalars *= (uint64_t)array->extents[axis];
    uint64_t stored =
        format_is_packed(array->format) ? scalars / format_table[array->format].channels : scalars;
    uint64_t most = array->large ? INT64_MAX / sizeof(double) : INT32_MAX - OFFSET_MARGIN;
    add_row(tabler, ARRAYS, "{%s, {%u, %u}, %" PRIu64 ", %" PRIu64 ", %u, %d, %d}",
            c_string(tabler->arena, array->name), seat->extents, open_axes(array), stored * size,
            most / MAX(scalars, 1), size, seat->is_written[0] || seat->is_written[1],
            seat->is_forward);
}

// ---- Code

static uint32_t number_of(const Tabler *tabler, const Instruction *leaf) {
    static const uint32_t hidden[] = {
        [SCALAR_RANDOM] = AJD_RANDOM,       [SCALAR_TRIPS] = AJD_TRIPS,
        [SCALAR_CAPACITY] = AJD_CAPACITIES, [SCALAR_LANES] = AJD_LANES,
        [SCALAR_BATCH] = AJD_BATCH,         [SCALAR_RETRY] = AJD_RETRY};
    if (leaf->op == OP_SCALAR) {
        const Scalar *scalar = &tabler->kernel->scalars.items[leaf->index];
        return scalar->role == SCALAR_ARGUMENT ? tabler->object->first_scalar + leaf->index
                                               : hidden[scalar->role] + scalar->part;
    }
    const Seat *seat = &tabler->object->seats[leaf->index];
    if (leaf->op != OP_EXTENT || !seat->is_callers ||
        leaf->axis >= open_axes(&tabler->kernel->arrays.items[leaf->index]))
        fail(tabler->arena->environment, AJ_ERROR_INTERNAL, NULL,
             "a task has an input that an object cannot give it");
    return seat->extents + leaf->axis;
}

static int sum_of(Type type) {
    return type == AJ_F32           ? AJD_SUM_F32
           : type == AJ_F64         ? AJD_SUM_F64
           : type_width(type) == 32 ? AJD_SUM_32
                                    : AJD_SUM_64;
}

static void add_code(Tabler *tabler, const SimdTask *function) {
    const Object *object = tabler->object;
    const Task *task = function->task;
    TaskNeeds needs = function->needs;
    uint32_t inputs = tabler->counts[INPUTS], operands = tabler->counts[OPERANDS];
    for (uint32_t i = 0; i < task->inputs.count; i++)
        add_row(tabler, INPUTS, "%u", number_of(tabler, ir_at(task->body, task->inputs.items[i])));
    for (uint32_t i = 0; i < task->buffers.count; i++) {
        const Instruction *leaf = ir_at(task->body, task->buffers.items[i]);
        add_row(tabler, OPERANDS, "{%u, %d}",
                leaf->index == object->numbers_array ? AJD_NUMBERS
                                                     : object->seats[leaf->index].buffer,
                i < MOST_LEDGERS && needs.summed >> i & 1 ? sum_of(leaf->type) : AJD_NO_SUM);
    }
    add_row(tabler, CODES, "{%s, %s, %u, %" PRIu64 ", %" PRIu64 ", %u, %d, %d}",
            rows_since(tabler, INPUTS, inputs), rows_since(tabler, OPERANDS, operands),
            function->lanes, needs.scratch_size, needs.has_loops ? 0 : needs.work,
            needs.streamed_size, function->layout == LAYOUT_FLAT, needs.defers);
}

// ---- Tasks and steps

static void add_task(Tabler *tabler, uint32_t position) {
    const Script *script = tabler->object->script;
    const Task *task = &script->tasks.items[position];
    uint32_t streams = tabler->counts[STREAMS];
    uint64_t most = INT64_MAX;
    for (uint32_t i = 0; i < task->streams.count; i++) {
        const Stream *stream = &task->streams.items[i];
        uint64_t size = (uint64_t)MAX(stream->words, 1) * task->lanes * sizeof(uint32_t);
        uint32_t guess = (uint32_t)MIN(GUESSED_BYTES / size + 1, GUESSED_DEPTH);
        add_row(tabler, STREAMS, "{%s, %u, %u}", place_of(tabler, stream->location), stream->words,
                stream->measured ? guess : 0);
        most = stream->measured ? MEASURED_BATCH : most;
    }
    bool prints = task_prints(task);
    TaskFunctions functions = tabler->object->task_functions[position];
    add_row(tabler, TASKS, "{%s, %d, %u, %u, %u, %u, %" PRIu64 ", %s, %u, %u, %u, %d}",
            place_of(tabler, task->location), functions.shape, functions.code,
            functions.narrow_code, task->body->body.arguments.count,
            script->details.items[position].origin, prints ? PRINTING_BATCH : most,
            rows_since(tabler, STREAMS, streams), task->status.warnings, task->status.values,
            task->status.size, prints);
}

static uint64_t size_of_shared(const Tabler *tabler, uint32_t buffer) {
    uint32_t snapshots = tabler->object->numbers_array;
    const Array *array =
        &tabler->kernel->arrays.items[buffer < snapshots ? buffer
                                                         : tabler->object->script->snapshots
                                                               .items[buffer - snapshots]];
    return (uint64_t)array->extents[0] * type_size(array->type);
}

static const char *add_steps(Tabler *tabler, Directives steps) {
    static const int actions[] = {
        [ACTION_ZERO] = AJD_ZERO, [ACTION_COPY] = AJD_COPY, [ACTION_RUN] = AJD_RUN};
    const Seat *seats = tabler->object->seats;
    const char **retries = NEW_ARRAY(tabler->arena, const char *, steps.count);
    for (uint32_t i = 0; i < steps.count; i++)
        retries[i] = add_steps(tabler, steps.items[i].before_retry);
    uint32_t first = tabler->counts[STEPS];
    for (uint32_t i = 0; i < steps.count; i++) {
        const Directive *step = &steps.items[i];
        bool runs = step->action == ACTION_RUN;
        add_row(tabler, STEPS, "{%d, %u, %u, %" PRIu64 ", %s}", actions[step->action],
                runs ? step->subject : seats[step->subject].buffer,
                step->action == ACTION_COPY ? seats[step->source].buffer : 0,
                runs ? 0 : size_of_shared(tabler, step->subject), retries[i]);
    }
    return rows_since(tabler, STEPS, first);
}

// ---- Messages

static void add_piece(Tabler *tabler, const Piece *piece) {
    Type type = piece->type;
    Format format = format_of_value(type, piece->format);
    int kind = !type                   ? 0
               : type == AJ_BF16       ? 'b'
               : type_in(type, FLOATS) ? 'f'
               : type_in(type, SIGNED) ? 'i'
                                       : 'u';
    add_row(tabler, PIECES, "{%s, %d, %u, '\\%o', %d, %d, %d, %d, %d, %d, %d}",
            c_string(tabler->arena, piece->text ? piece->text : ""), kind,
            type ? type_size(type) : 0, format.fill ? (unsigned char)format.fill : ' ',
            format.align ? format.align : '>', format.sign == '-' ? 0 : format.sign,
            format.grouping, format.type, format.is_alternate, format.width, format.precision);
}

static void add_message(Tabler *tabler, const Message *message) {
    uint32_t first = tabler->counts[PIECES];
    for (uint32_t i = 0; i < message->pieces.count; i++)
        add_piece(tabler, &message->pieces.items[i]);
    add_row(tabler, MESSAGES, "{%s, %s}", place_of(tabler, message->location),
            rows_since(tabler, PIECES, first));
}

void write_object_tables(Text *text, const Object *object, const char *prefix) {
    static const char *const names[TABLE_COUNT] = {"array", "input", "operand", "code",   "stream",
                                                   "task",  "step",  "piece",   "message"};
    const Kernel *kernel = object->variant->kernel;
    Tabler tabler = {object, kernel, .arena = object->arena};
    for (uint32_t i = 0; i < object->numbers_array; i++)
        if (object->seats[i].is_callers)
            add_array(&tabler, &kernel->arrays.items[i], &object->seats[i]);
    for (uint32_t i = 0; i < object->functions.count; i++)
        add_code(&tabler, &object->functions.items[i]);
    bool reports = false;
    for (uint32_t i = 0; i < object->script->tasks.count; i++) {
        add_task(&tabler, i);
        reports = reports || object->script->tasks.items[i].status.size;
    }
    const char *forward = add_steps(&tabler, object->script->forward);
    const char *gradient = add_steps(&tabler, object->script->gradient);
    for (uint32_t i = 0; reports && i < kernel->messages.count; i++)
        add_message(&tabler, &kernel->messages.items[i]);

    Text list = {.arena = object->arena};
    for (TableKind table = 0; table < TABLE_COUNT; table++) {
        if (!tabler.counts[table]) {
            text_add(&list, ", NULL");
            continue;
        }
        text_format(&list, ", %ss", names[table]);
        text_format(text, "    static const %s%s %ss[] = {%s\n    };\n", prefix, names[table],
                    names[table], tabler.rows[table].data);
    }
    text_format(text,
                "    static const %skernel kernel = {\n"
                "        %s, \"%s\", %s, %u, %u, %u, {%s, %s},\n        %s};\n",
                prefix, place_of(&tabler, object->variant->owner->signature->location),
                object->set->title, object->symbol, tabler.counts[ARRAYS], object->buffer_count,
                tabler.counts[MESSAGES], forward, gradient, list.data + strlen(", "));
}
