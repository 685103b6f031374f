// The run: generate a program, try it, and for a finding, shrink it and write its folder.

#include "fuzz.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/files.h"
#include "base/os.h"
#include "generate/generate.h"
#include "shrink.h"
#include "worker.h"

enum {
    SHRINKING_PATIENCES = 5,  // how long one finding may take to shrink
    CASES_FOR_A_CHILD = 2000, // since drivers leak
};

static const char *const verbs[] = {[VERDICT_MALFORMED] = "rejects the program",
                                    [VERDICT_DIFFERS] = "differs",
                                    [VERDICT_FAILS] = "fails",
                                    [VERDICT_CRASHES] = "crashes",
                                    [VERDICT_HANGS] = "hangs"};

typedef struct Fuzzer {
    Arena arena; // of one program
    const FuzzOptions *options;
    Worker worker;
    uint64_t programs, findings;
    Verdict finding; // that is being shrunk
    double deadline; // for that
} Fuzzer;

static Request *new_request(Fuzzer *fuzzer, const char *name, const char *text) {
    Request *request = &fuzzer->worker.desk->request;
    if (strlen(text) >= sizeof request->text)
        fail(fuzzer->arena.environment, AJ_ERROR_FILE, NULL,
             "%s is longer than a case may be, %d bytes", name, LONGEST_CASE - 1);
    memset(request, 0, offsetof(Request, text));
    snprintf(request->name, sizeof request->name, "%s", name);
    memcpy(request->text, text, strlen(text) + 1);
    return request;
}

// ---- Findings

// Enough of an error to tell it from others, and nothing that shrinking changes.
static const char *essence(Arena *arena, const Verdict *verdict) {
    const char *error = strstr(verdict->message, "error: ");
    if (!error || (verdict->kind != VERDICT_FAILS && verdict->kind != VERDICT_MALFORMED))
        return "";
    return arena_string(arena, error, MIN(strcspn(error, "\n'%0123456789"), 60));
}

static bool still_fails(void *user, const char *text) {
    Fuzzer *fuzzer = user;
    const Verdict *finding = &fuzzer->finding;
    if (os_seconds() > fuzzer->deadline)
        return false;
    Request *request = new_request(fuzzer, "case.py", text);
    memcpy(request->only, finding->side, sizeof finding->side);
    Verdict verdict = worker_run(&fuzzer->worker);
    // A device may be lost, or a validation layer may say a thing only once.
    if (verdict.kind == VERDICT_FAILS && strncmp(verdict.side, "interp", strlen("interp")) != 0)
        worker_retire(&fuzzer->worker);
    if (verdict.kind != finding->kind || strcmp(verdict.side, finding->side) != 0 ||
        strcmp(essence(&fuzzer->arena, &verdict), essence(&fuzzer->arena, finding)) != 0)
        return false;
    fuzzer->finding = verdict;
    return true;
}

static void save(Fuzzer *fuzzer, const char *folder, const char *name, const char *text) {
    const char *path = arena_format(&fuzzer->arena, "%s/%s", folder, name);
    os_write_file(&fuzzer->arena, path, text, strlen(text));
}

// Runs every side once more, to list what each gives.
static void write_folder(Fuzzer *fuzzer, const char *folder, const char *text,
                         const char *original) {
    Arena *arena = &fuzzer->arena;
    const FuzzOptions *options = fuzzer->options;
    const Verdict *finding = &fuzzer->finding;
    int error = files_make_folder(arena, folder);
    if (error)
        fail(arena->environment, AJ_ERROR_FILE, NULL, "cannot create the folder %s: %s", folder,
             files_describe_error(arena, error));
    save(fuzzer, folder, "case.py", text);
    if (original)
        save(fuzzer, folder, "original.py", original);
    save(fuzzer, folder, "finding.txt",
         arena_format(arena, "%s %s: %s\n", finding->side, verbs[finding->kind], finding->message));
    save(fuzzer, folder, "command.sh",
         arena_format(arena, "adjoin fuzz \"$(dirname \"$0\")/case.py\" --device %s%s%s\n",
                      options->device, options->chip ? " --target amdgpu:" : "",
                      options->chip ? options->chip : ""));
    Request *request = new_request(fuzzer, "case.py", text);
    snprintf(request->folder, sizeof request->folder, "%s", folder);
    Verdict verdict = worker_run(&fuzzer->worker);
    worker_retire(&fuzzer->worker);
    if (verdict.status == AJ_ERROR_FILE)
        fail(arena->environment, verdict.status, NULL, "%s", verdict.message + strlen("error: "));
}

static void announce(Fuzzer *fuzzer, const char *subject, const Verdict *verdict) {
    fuzzer->findings++;
    fuzzer->finding = *verdict;
    worker_retire(&fuzzer->worker);
    printf("%s: %s %s: %s\n", subject, verdict->side, verbs[verdict->kind], verdict->message);
    fflush(stdout);
}

// ---- Runs

static void try_seed(Fuzzer *fuzzer, uint64_t seed) {
    Arena *arena = &fuzzer->arena;
    Draft *draft = generate_draft(arena, seed);
    const char *original = write_draft(arena, draft);
    Request *request = new_request(fuzzer, "case.py", original);
    request->is_sample = request->is_tallied = true;
    request->seed = seed;
    Verdict verdict = worker_run(&fuzzer->worker);
    if (verdict.kind == VERDICT_UNDECIDED)
        return;
    if (++fuzzer->programs % CASES_FOR_A_CHILD == 0)
        worker_retire(&fuzzer->worker);
    if (verdict.kind == VERDICT_AGREES)
        return;
    announce(fuzzer,
             arena_format(arena, "program %" PRIu64 ", of seed %" PRIu64, fuzzer->programs, seed),
             &verdict);
    fuzzer->deadline = os_seconds() + SHRINKING_PATIENCES * fuzzer->options->patience;
    bool repeats = still_fails(fuzzer, original);
    if (repeats)
        shrink_draft(draft, still_fails, fuzzer);
    const char *folder = arena_format(arena, "%s/%" PRIu64, fuzzer->options->folder, seed);
    write_folder(fuzzer, folder, write_draft(arena, draft), original);
    printf("  %s; see %s\n", repeats ? "shrunk" : "it did not happen again, so it is not shrunk",
           folder);
    fflush(stdout);
}

static void try_file(Fuzzer *fuzzer, const char *path) {
    size_t size = 0;
    const char *text = os_read_file(&fuzzer->arena, path, LONGEST_CASE, &size);
    new_request(fuzzer, path, *text ? text : "\n")->is_tallied = true;
    Verdict verdict = worker_run(&fuzzer->worker);
    fuzzer->programs++;
    if (verdict.kind == VERDICT_AGREES)
        return;
    if (verdict.kind == VERDICT_UNDECIDED)
        verdict.kind = VERDICT_MALFORMED;
    announce(fuzzer, path, &verdict);
}

static volatile sig_atomic_t is_interrupted;

static void interrupt(int number) { is_interrupted = number; }

static void run(void *data) {
    Fuzzer *fuzzer = data;
    const FuzzOptions *options = fuzzer->options;
    worker_open(&fuzzer->worker, fuzzer->arena.environment, options);
    new_request(fuzzer, "", "");
    Verdict opening = worker_run(&fuzzer->worker);
    if (opening.kind == VERDICT_MALFORMED)
        fail(fuzzer->arena.environment, opening.status, NULL, "%s",
             opening.message + strlen("error: "));
    if (opening.kind != VERDICT_AGREES)
        fail(fuzzer->arena.environment, AJ_ERROR_DEVICE, NULL, "%s %s as it opens: %s",
             options->device, verbs[opening.kind], opening.message);

    uint64_t seed = options->seed;
    uint64_t count = options->file_count ? options->file_count : options->count;
    while (fuzzer->programs < count && !(is_interrupted && fuzzer->programs)) {
        if (options->file_count)
            try_file(fuzzer, options->files[fuzzer->programs]);
        else
            try_seed(fuzzer, seed++);
        arena_release(&fuzzer->arena);
    }
    print_tally(&fuzzer->worker.desk->tally, !options->file_count);
    printf("%" PRIu64 " program%s", fuzzer->programs, fuzzer->programs == 1 ? "" : "s");
    if (!options->file_count)
        printf(", of the seeds %" PRIu64 " to %" PRIu64 ",", options->seed, seed - 1);
    printf(" on %s: %" PRIu64 " finding%s.\n", options->device, fuzzer->findings,
           fuzzer->findings == 1 ? "" : "s");
}

int adjoin_fuzz(const FuzzOptions *options) {
    Environment environment = {0};
    Fuzzer fuzzer = {.arena.environment = &environment, .options = options};
    // The first Ctrl-C lets the present program end, and the second does not.
    struct sigaction before,
        once = {.sa_handler = interrupt, .sa_flags = SA_RESTART | SA_RESETHAND};
    sigaction(SIGINT, &once, &before);
    aj_status status = guard(&environment, run, &fuzzer);
    sigaction(SIGINT, &before, NULL);
    if (status != AJ_OK)
        fprintf(stderr, "adjoin: %s\n", environment_error(&environment));
    worker_close(&fuzzer.worker);
    arena_release(&fuzzer.arena);
    environment_release(&environment);
    return status == AJ_ERROR_USAGE ? 2 : status != AJ_OK || fuzzer.findings;
}
