#include "runtime/messages.h"

Format format_of_value(Type type, const char *format) {
    Format parsed = parse_format(format ? format : "", NUMBER_FORMATS);
    // With no type or precision, Python would show more digits than a narrow float has.
    if (type_in(type, FLOATS) && !parsed.type && parsed.precision < 0) {
        parsed.type = 'f';
        parsed.precision = type == AJ_F64 ? 12 : 6;
    }
    return parsed;
}

void format_value(Text *text, Type type, Bits bits, const char *format) {
    Format parsed = format_of_value(type, format);
    if (type_in(type, FLOATS))
        format_float(text, parsed, float_of_bits(type, bits));
    else
        format_integer(text, parsed, type == AJ_U64 ? (Integer)bits : integer_of_bits(type, bits));
}

static uint32_t words_of(Type type) { return type ? (type_size(type) + 3) / 4 : 0; }

// The message that a device reported by one more than its index, with `room` words for its values.
// Only a manifest that does not belong to its module can lack it.
static const Message *find_message(const Task *task, uint32_t number, uint32_t room) {
    const Kernel *kernel = task->body->kernel;
    const Message *message =
        number <= kernel->messages.count ? &kernel->messages.items[number - 1] : NULL;
    uint64_t words = 0;
    for (uint32_t i = 0; message && i < message->pieces.count; i++)
        words += words_of(message->pieces.items[i].type);
    if (!message || words > room)
        fail(kernel->arena->environment, AJ_ERROR_FILE, task->location,
             "the manifest is damaged: it does not describe message %u, which its module sent",
             number - 1);
    return message;
}

// Returns how many words the values took.
static uint32_t format_message(Text *text, const Message *message, const uint32_t *words) {
    uint32_t used = 0;
    for (uint32_t i = 0; i < message->pieces.count; i++) {
        const Piece *piece = &message->pieces.items[i];
        text_add(text, piece->text ? piece->text : "");
        if (!piece->type)
            continue;
        format_value(text, piece->type, load_bits(piece->type, words + used), piece->format);
        used += words_of(piece->type);
    }
    return used;
}

static void deliver_prints(aj_context *context, const Task *task, uint32_t logged) {
    Device *device = context->device;
    if (!task_prints(task))
        fail(device->environment, AJ_ERROR_FILE, task->location,
             "the manifest is damaged: its module printed, but was given no log");
    uint32_t count = MIN(logged, LOG_WORDS);
    uint32_t *log = NEW_ARRAY(&context->scratch, uint32_t, count);
    require(device->environment, device->kind->read(device, hidden_buffer(context, ARRAY_LOG, 0),
                                                    log, count * sizeof(uint32_t)));
    Text text = {.arena = &context->scratch};
    for (uint32_t at = 0; at < count && log[at];) {
        text.length = 0;
        text_add(&text, "");
        at += 1 + format_message(&text, find_message(task, log[at], count - at - 1), log + at + 1);
        send_message(device->environment, AJ_MESSAGE_PRINT, text_string(&text));
    }
    if (logged > LOG_WORDS)
        warn(device->environment, task->location,
             "some printed output was dropped: this printed more than %d values at once",
             LOG_WORDS);
}

void deliver_messages(aj_context *context, const Task *task, const uint32_t *status) {
    Environment *environment = &context->environment;
    const Message *messages = task->body->kernel->messages.items;
    if (status[STATUS_LOGGED])
        deliver_prints(context, task, status[STATUS_LOGGED]);
    for (uint32_t i = 0; i < task->status.values - task->status.warnings; i++)
        if (status[task->status.warnings + i] && messages[i].pieces.count)
            warn(environment, messages[i].location, "%s", messages[i].pieces.items[0].text);
    if (!status[STATUS_FAULT])
        return;
    const Message *fault =
        find_message(task, status[STATUS_FAULT], task->status.size - task->status.values);
    Text text = {.arena = &context->scratch};
    format_message(&text, fault, status + task->status.values);
    fail(environment, AJ_ERROR_FAULT, fault->location, "%s", text_string(&text));
}
