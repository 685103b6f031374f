// The IR's parser and verifier. What passes both must print as text that passes them again, and
// that prints as itself.

#include <string.h>

#include "entry.h"
#include "ir/text.h"
#include "ir/verify.h"

typedef struct Trip {
    Arena *arena;
    const char *text, *printed;
} Trip;

static void parse_and_print(void *data) {
    Trip *trip = data;
    const Function *function = parse_ir(trip->arena, trip->text);
    verify_function(function, "parsing");
    Text text = {.arena = trip->arena};
    print_declarations(&text, function->kernel);
    print_function(&text, function);
    trip->printed = text_string(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Environment environment = {0};
    Arena arena = {.environment = &environment};
    Trip first = {&arena, arena_string(&arena, (const char *)data, size), NULL};
    aj_status status = guard(&environment, parse_and_print, &first);
    if (status == AJ_OK) {
        Trip second = {&arena, first.printed, NULL};
        status = guard(&environment, parse_and_print, &second);
        CHECK(status == AJ_OK, environment_error(&environment));
        CHECK(!strcmp(second.printed, first.printed), first.printed);
    }
    CHECK(status != AJ_ERROR_MEMORY, "");
    arena_release(&arena);
    environment_release(&environment);
    return 0;
}
