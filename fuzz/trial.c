#include "trial.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/os.h"
#include "compare.h"
#include "selectors.h"

typedef struct Trial {
    Arena arena;
    Contexts *contexts;
    const FuzzOptions *options;
    const Request *request;
    Progress *progress;
    Tally *tally;
} Trial;

static void begin_side(const Trial *trial, const char *name) {
    snprintf(trial->progress->side, sizeof trial->progress->side, "%s", name);
    trial->progress->sides_run++;
}

// The first finding stands.
static void conclude(const Trial *trial, VerdictKind kind, const char *message) {
    Verdict *verdict = &trial->progress->verdict;
    if (verdict->kind || !message)
        return;
    verdict->kind = kind;
    memcpy(verdict->side, trial->progress->side, sizeof verdict->side);
    snprintf(verdict->message, sizeof verdict->message, "%s", message);
}

static void save_listing(Trial *trial, const char *name, const char *listing) {
    char *file = arena_format(&trial->arena, "%.100s", name);
    for (char *at = file; *at; at++)
        *at = isalnum((unsigned char)*at) ? *at : '-';
    const char *path = arena_format(&trial->arena, "%s/%s.txt", trial->request->folder, file);
    os_write_file(&trial->arena, path, listing, strlen(listing));
}

// The first line of a diagnostic, without its place and what it quotes.
static const char *gist(Arena *arena, const char *message) {
    const char *severity =
        strstr(message, "error: ") ? strstr(message, "error: ") : strstr(message, "warning: ");
    Text text = {.arena = arena};
    for (const char *at = severity ? strchr(severity, ' ') + 1 : message;
         *at && !strchr("\n;", *at); at++) {
        bool is_quoted = *at == '\'' && at[-1] == ' ' && strchr(at + 1, '\'');
        if (is_quoted)
            at = strchr(at + 1, '\'');
        bool is_number = isdigit((unsigned char)*at) && at[-1] == ' ';
        at += is_number ? strspn(at, "0123456789") - 1 : 0;
        text_append(&text, is_quoted || is_number ? "_" : at, 1);
    }
    return text_string(&text);
}

static Leeway leeway_of(aj_context *context) {
    bool is_vulkan = !strncmp(aj_device(context)->name, "vulkan", strlen("vulkan"));
    return (Leeway){.flushes = is_vulkan, .approximates = is_vulkan && aj_device(context)->is_gpu};
}

static bool is_wanted(const Trial *trial, Sides sides, uint32_t position) {
    const char *only = trial->request->only;
    for (uint32_t i = 0; i < sides.count; i++)
        if (!strcmp(sides.items[i]->name, only) &&
            (i == position || sides.items[i]->twin == sides.items[position]))
            return true;
    return !*only || !position;
}

static void run_sides(Trial *trial, const Case *subject, const Expectation *expectation) {
    Arena *arena = &trial->arena;
    const Request *request = trial->request;
    Dice dice = {~request->seed};
    Sides sides =
        list_sides(arena, subject, trial->options->device, request->is_sample ? &dice : NULL);
    Outcome *outcomes = NEW_ARRAY(arena, Outcome, sides.count);
    Comparison comparison = {arena, subject, expectation, outcomes, trial->tally};
    for (uint32_t i = 0; i < sides.count && (*request->folder || !trial->progress->verdict.kind);
         i++) {
        const Side *side = sides.items[i];
        if (!is_wanted(trial, sides, i))
            continue;
        begin_side(trial, side->name);
        Outcome *outcome = &outcomes[i];
        *outcome = run_side(arena, trial->contexts, subject, side, trial->tally);
        if (*request->folder) {
            Text listing = {.arena = arena};
            list_outcome(&listing, subject, side->mode, outcome);
            save_listing(trial, side->name, text_string(&listing));
        }
        conclude(trial, VERDICT_FAILS, outcome->error);
        if (outcome->refusal)
            tally_add(trial->tally, HEADING_REFUSALS, "%s", gist(arena, outcome->refusal));
        if (outcome->error || outcome->refusal || outcomes->error) {
            outcome->blocks = NULL;
            continue;
        }
        tally_add(trial->tally, HEADING_SIDES, "%s (all)", side->device);
        if (strchr(side->name, ' '))
            tally_add(trial->tally, HEADING_SIDES, "%s%s", side->device,
                      side->variable ? strrchr(side->name, ' ') : strchr(side->name, ' '));
        conclude(trial, VERDICT_DIFFERS, compare_with_reference(&comparison, side->mode, outcome));
        for (uint32_t k = 0; k < i; k++)
            if (sides.items[k] == side->twin && outcomes[k].blocks)
                conclude(trial, VERDICT_DIFFERS,
                         compare_bits(&comparison, side, outcome, &outcomes[k]));
    }
}

static void run_selectors(Trial *trial, const Case *subject) {
    const char *name = arena_format(&trial->arena, "%s selectors", trial->options->chip);
    if (*trial->request->only && strcmp(trial->request->only, name) != 0)
        return;
    begin_side(trial, name);
    aj_context *context =
        context_for(trial->contexts, &(Side){.device = "interp"}, subject->checks);
    Selections selections =
        compare_selectors(&trial->arena, context, subject, trial->options->chip, trial->tally);
    tally_add(trial->tally, HEADING_SIDES, "%s", name);
    conclude(trial, VERDICT_FAILS, selections.error);
    conclude(trial, VERDICT_DIFFERS, selections.difference);
    for (int i = 0; i < 2 && *trial->request->folder && selections.listings[i]; i++)
        save_listing(trial, i ? "GlobalISel" : "SelectionDAG", selections.listings[i]);
}

static void run_steps(void *data) {
    Trial *trial = data;
    Arena *arena = &trial->arena;
    const Request *request = trial->request;
    begin_side(trial, trial->options->device);
    Leeway leeway = leeway_of(
        context_for(trial->contexts, &(Side){.device = trial->options->device}, CHECKS_OFF));
    if (trial->options->chip)
        require_selectors(arena, trial->options->chip);
    if (!*request->text)
        return;

    begin_side(trial, "reference");
    const Case *subject = read_case(arena, request->name, request->text);
    const Expectation *expectation = run_reference(arena, subject, leeway);
    for (Op op = 0; trial->tally && op < OP_COUNT; op++)
        trial->tally->reached[op] |= expectation->reached[op];
    if (*request->folder) {
        Text inputs = {.arena = arena}, results = inputs;
        list_inputs(&inputs, subject);
        save_listing(trial, "inputs", text_string(&inputs));
        list_expectation(&results, subject, expectation);
        save_listing(trial, "reference", text_string(&results));
    }
    run_sides(trial, subject, expectation);
    if (trial->options->chip && !trial->progress->verdict.kind)
        run_selectors(trial, subject);
}

void run_trial(Contexts *contexts, const FuzzOptions *options, const Request *request,
               Progress *progress, Tally *tally) {
    Environment *environment = contexts->arena.environment;
    Trial trial = {{.environment = environment},      contexts, options, request, progress,
                   request->is_tallied ? tally : NULL};
    progress->verdict = (Verdict){0};
    aj_status status = guard(environment, run_steps, &trial);
    if (status == CASE_IS_UNDECIDED)
        tally_add(trial.tally, HEADING_UNDECIDED, "%s",
                  gist(&trial.arena, environment_error(environment)));
    if (status == AJ_ERROR_FILE) // which outranks what was being listed
        progress->verdict.kind = VERDICT_AGREES;
    if (status != AJ_OK) {
        conclude(&trial, status == CASE_IS_UNDECIDED ? VERDICT_UNDECIDED : VERDICT_MALFORMED,
                 environment_error(environment));
        progress->verdict.status = status;
    }
    arena_release(&trial.arena);
}
