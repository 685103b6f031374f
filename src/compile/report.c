#include "compile/report.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "compile/tactics.h"

// Equal notes on one line, counted.
typedef struct Decision {
    Note note;
    const char *code; // for a value that a gradient needs, its expression
    uint32_t line, count, order;
} Decision;

typedef VECTOR(Decision) Decisions;

static uint32_t line_of(const Location *location) { return location ? location_line(location) : 0; }

static int by_line(const void *first, const void *second) {
    const Decision *a = first;
    const Decision *b = second;
    return a->line != b->line ? (a->line < b->line ? -1 : 1) : (a->order < b->order ? -1 : 1);
}

static const char *code_of(Arena *arena, Note note) {
    enum { LONGEST = 48 };
    const Location *location = user_location(note.location);
    if (!location || strcmp(note.topic, "tape") != 0)
        return NULL;
    const char *start = location->source->text + location->offset;
    size_t length = MIN(MIN(strcspn(start, "\r\n"), location->length), LONGEST);
    while (length && ((unsigned char)start[length] & 0xc0) == 0x80)
        length--;
    return arena_format(arena, "%.*s%s", (int)length, start,
                        length < location->length ? "..." : "");
}

static Decisions gather(Arena *arena, const Notes *notes) {
    Decisions decisions = {.items = NEW_ARRAY(arena, Decision, notes->notes.count)};
    Map seen = {0};
    for (uint32_t i = 0; i < notes->notes.count; i++) {
        Note note = notes->notes.items[i];
        uint32_t line = line_of(note.location);
        if (!line) // the compiler's own work, such as the report of a failed check
            continue;
        const char *code = code_of(arena, note);
        const char *key = arena_format(arena, "%u %s %s %s %s", line, note.topic, note.choice,
                                       note.reason ? note.reason : "", code ? code : "");
        Word *entry = map_insert(arena, &seen, key, strlen(key));
        if (!entry->number) {
            decisions.items[decisions.count++] = (Decision){note, code, line, 0, i};
            entry->number = decisions.count;
        }
        decisions.items[entry->number - 1].count++;
    }
    if (decisions.count)
        qsort(decisions.items, decisions.count, sizeof(Decision), by_line);
    return decisions;
}

static uint32_t count_instructions(const Function *function) {
    uint32_t count = 0;
    for (Value value = 1; value < function->values.count; value++)
        count += op_table[ir_op(function, value)].form > FORM_BOUND;
    return count;
}

typedef struct TapeSummary {
    uint32_t saved, recomputed;
    uint32_t bytes; // of one record of each loop
} TapeSummary;

// Those that save records.
static uint32_t count_loops(const Task *task) {
    uint32_t count = 0;
    while (count < task->streams.count && !task->streams.items[count].is_scratch)
        count++;
    return count;
}

static TapeSummary summarise_tape(const Report *report) {
    TapeSummary summary = {0};
    for (uint32_t i = 0; i < report->notes->notes.count; i++) {
        const Note *note = &report->notes->notes.items[i];
        summary.saved += !strcmp(note->topic, "tape") && !strcmp(note->choice, "saved");
        summary.recomputed += !strcmp(note->topic, "tape") && !strcmp(note->choice, "recomputed");
    }
    for (uint32_t i = 0; i < report->tasks->count; i++)
        for (uint32_t k = 0; k < count_loops(&report->tasks->items[i]); k++)
            summary.bytes += 4 * report->tasks->items[i].streams.items[k].words;
    return summary;
}

static void write_task(Text *text, const Task *task) {
    uint32_t axes = task->body->body.arguments.count;
    text_format(text, "  line %u: ", line_of(task->location));
    if (axes)
        text_format(text, "parallel over %u ax%s, %u lane%s", axes, axes == 1 ? "is" : "es",
                    task->lanes, task->lanes == 1 ? "" : "s");
    else
        text_add(text, "serial");
    text_format(text, ", %u instructions\n", count_instructions(task->body));
    for (uint32_t i = 0; i < count_loops(task); i++) {
        const Stream *stream = &task->streams.items[i];
        if (stream->words)
            text_format(text,
                        "    the loop on line %u saves %u bytes an iteration; its depth is %s\n",
                        line_of(stream->location), 4 * stream->words,
                        stream->measured ? "measured as it runs" : "known at launch");
    }
}

// The words of a note are names to look up in the manual. Those that do not explain themselves get
// a gloss.
static void write_choice(Text *text, Note note) {
    static const struct {
        const char *topic, *choice, *gloss;
    } glosses[] = {
        {"lanes", "tile", "a vector holds neighbours within a tile"},
        {"lanes", "rows", "a vector holds neighbours along the last axis"},
        {"lanes", "flat", "a vector holds neighbours across rows"},
        {"lanes", "scalar", "serial code uses one lane"},
        {"vectors", "pair", "two vectors run side by side"},
        {"access", "scalar", "one access for all lanes"},
        {"access", "strip", "on a transposed copy of each lane's row"},
        {"cache", "bypass", "streaming stores"},
        {"atomic", "accumulate", "summed in a register"},
        {"atomic", "reduce", "one update for each vector"},
        {"atomic", "lanes", "one update for each lane"},
        {"atomic", "strip", "on a transposed copy of each lane's row"},
        {"atomic", "plain", "a load and a store"},
        {"update", "plain", "needs no atomic"},
        {"code", "parts", "split into several functions"},
    };
    text_format(text, "%s %s", note.topic, note.choice);
    for (size_t i = 0; i < COUNT_OF(glosses); i++)
        if (!strcmp(glosses[i].topic, note.topic) && !strcmp(glosses[i].choice, note.choice))
            text_format(text, " (%s)", glosses[i].gloss);
}

void write_report(Text *text, const Report *report) {
    text_format(text, "%s %s on %s (%s)\n\ntasks\n", report->gradient ? "gradient of" : "kernel",
                report->kernel->name, report->device, report->hardware);
    for (uint32_t i = 0; i < report->tasks->count; i++)
        write_task(text, &report->tasks->items[i]);

    Decisions decisions = gather(text->arena, report->notes);
    text_add(text, decisions.count ? "\ndecisions\n" : "");
    for (uint32_t i = 0; i < decisions.count; i++) {
        const Decision *decision = &decisions.items[i];
        text_format(text, "  line %u: ", decision->line);
        write_choice(text, decision->note);
        if (decision->code)
            text_format(text, " `%s`", decision->code);
        if (decision->count > 1)
            text_format(text, ", %u times", decision->count);
        if (decision->note.reason)
            text_format(text, ": %s", decision->note.reason);
        text_add(text, "\n");
    }

    Note cache = report->cache;
    text_format(text, "\ndisk cache\n  %s%s%s\n", cache.choice, cache.reason ? ": " : "",
                cache.reason ? cache.reason : "");

    double total = 0;
    text_add(text, "\ncompile time\n");
    for (uint32_t i = 0; i < report->notes->times.count; i++) {
        StageTime time = report->notes->times.items[i];
        text_format(text, "  %-16s %8.2f ms\n", time.stage, 1e3 * time.seconds);
        total += time.seconds;
    }
    text_format(text, "  %-16s %8.2f ms\n", "total", 1e3 * total);
}

static void write_member(Text *text, const char *name, const char *string) {
    text_format(text, "\"%s\": ", name);
    if (string)
        json_quote(text, string);
    else
        text_add(text, "null");
}

static void write_json_task(Text *text, const Task *task) {
    text_format(text,
                "{\"line\": %u, \"axes\": %u, \"lanes\": %u, \"instructions\": %u, \"loops\": [",
                line_of(task->location), task->body->body.arguments.count, task->lanes,
                count_instructions(task->body));
    for (uint32_t i = 0; i < count_loops(task); i++) {
        const Stream *stream = &task->streams.items[i];
        text_format(text, "%s{\"line\": %u, \"bytes\": %u, \"measured\": %s}", i ? ", " : "",
                    line_of(stream->location), 4 * stream->words,
                    stream->measured ? "true" : "false");
    }
    text_add(text, "]}");
}

static void write_json_products(Text *text, const Notes *notes) {
    Products products = list_products(text->arena, notes);
    for (uint32_t i = 0; i < products.count; i++) {
        const ProductNotes *product = &products.items[i];
        text_format(text, "%s\n    {\"line\": %u, ", i ? "," : "",
                    line_of(product->taken.location));
        write_member(text, "tactic", product->taken.choice);
        text_add(text, ", \"declined\": [");
        for (uint32_t k = 0; k < product->declined.count; k++) {
            text_add(text, k ? ", {" : "{");
            write_member(text, "tactic", product->declined.items[k].choice);
            text_add(text, ", ");
            write_member(text, "reason", product->declined.items[k].reason);
            text_add(text, "}");
        }
        text_add(text, "]}");
    }
}

// The note of a pipeline's stages follows that of its lowering.
static void write_json_pipelines(Text *text, const Notes *notes) {
    const char *separator = "";
    for (uint32_t i = 0; i + 1 < notes->notes.count; i++) {
        const Note *note = &notes->notes.items[i];
        if (strcmp(note->topic, "pipeline") != 0)
            continue;
        text_format(text, "%s\n    {\"line\": %u, ", separator, line_of(note->location));
        write_member(text, "lowering", note->choice);
        text_format(text, ", \"stages\": %s, ", note[1].choice);
        write_member(text, "reason", note->reason);
        text_add(text, "}");
        separator = ",";
    }
}

void write_json_report(Text *text, const Report *report) {
    text_add(text, "{\n  ");
    write_member(text, "kernel", report->kernel->name);
    text_add(text, ",\n  ");
    write_member(text, "device", report->device);
    text_format(text, ",\n  \"gradient\": %s,\n  \"tasks\": [",
                report->gradient ? "true" : "false");
    for (uint32_t i = 0; i < report->tasks->count; i++) {
        text_add(text, i ? ",\n    " : "\n    ");
        write_json_task(text, &report->tasks->items[i]);
    }

    text_add(text, "],\n  \"decisions\": [");
    Decisions decisions = gather(text->arena, report->notes);
    for (uint32_t i = 0; i < decisions.count; i++) {
        const Decision *decision = &decisions.items[i];
        text_format(text, "%s\n    {\"line\": %u, \"count\": %u, ", i ? "," : "", decision->line,
                    decision->count);
        write_member(text, "topic", decision->note.topic);
        text_add(text, ", ");
        write_member(text, "choice", decision->note.choice);
        text_add(text, ", ");
        write_member(text, "code", decision->code);
        text_add(text, ", ");
        write_member(text, "reason", decision->note.reason);
        text_add(text, "}");
    }

    TapeSummary tape = summarise_tape(report);
    text_add(text, "],\n  \"matmul\": [");
    write_json_products(text, report->notes);
    text_add(text, "],\n  \"pipeline\": [");
    write_json_pipelines(text, report->notes);
    text_add(text, "],\n");
    text_format(text, "  \"tape\": {\"saved\": %u, \"recomputed\": %u, \"bytes\": %u},\n",
                tape.saved, tape.recomputed, tape.bytes);
    text_add(text, "  \"cache\": {");
    write_member(text, "result", report->cache.choice);
    text_add(text, ", ");
    write_member(text, "reason", report->cache.reason);
    text_add(text, "},\n  \"compile_ms\": {");
    for (uint32_t i = 0; i < report->notes->times.count; i++) {
        text_add(text, i ? ", " : "");
        json_quote(text, report->notes->times.items[i].stage);
        text_format(text, ": %.3f", 1e3 * report->notes->times.items[i].seconds);
    }
    text_add(text, "}\n}\n");
}
