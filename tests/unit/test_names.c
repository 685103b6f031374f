// A host may call its parameters and arrays anything, and the names stay data.

#include <string.h>

#include "api_harness.h"
#include "ir/text.h"

// The loop stores to what it loads, so that the report's reason names an array.
static const char source[] =
    "def kernel(x, y, gain):\n"
    "    for i in aj.tiles((1,), (2,)):\n"
    "        for k in aj.pipeline(0, x.shape[0], 2, stage=2):\n"
    "            aj.tile.store(x, (k,), aj.tile.load(x, (k,), (2,)) * gain)\n"
    "    y[0] = x[1] + y[0]\n"
    "    print(text, int(y[0]))\n";

static const char *random_name(Arena *arena, uint64_t *random) {
    static const char *const parts[] = {
        "\"", "\\",   "\n",       "\r",   "\t",           " ",
        "%n", "%s",   "{",        "}",    "*/",           "//",
        ";",  "#",    "@",        "$",    "'1",           ":",
        ",",  "\x01", "\xc3\xa9", "\xff", "\xed\xa0\x80", "../",
        "x",  "",     ".status",  ".log", "x.grad",       "function"};
    Text name = {.arena = arena};
    for (uint32_t count = 1 + random_below(random, 3); count--;)
        text_add(&name, parts[random_below(random, COUNT_OF(parts))]);
    return text_string(&name);
}

typedef struct Host {
    aj_host base;
    const char *text;
} Host;

static bool ask(aj_host *host, aj_question question, const char *name, const aj_value *operands,
                size_t count, aj_value *answer) {
    (void)operands;
    (void)count;
    if (question == AJ_ASK_NAME && !strcmp(name, "aj"))
        *answer = (aj_value){AJ_VALUE_BUILTIN, .text = "aj"};
    if (question == AJ_ASK_NAME && !strcmp(name, "text"))
        *answer = (aj_value){AJ_VALUE_STRING, .text = ((Host *)host)->text};
    return true;
}

static aj_kernel *define(Session *session, aj_array *x, aj_array *y, const char *const *names) {
    Host host = {{ask}, names[3]};
    aj_value f32 = {AJ_VALUE_BUILTIN, .text = "aj.f32"};
    aj_value file[] = {
        {AJ_VALUE_STRING, .text = names[4]}, {.kind = AJ_VALUE_DICT}, {.kind = AJ_VALUE_DICT}};
    aj_value items[] = {
        {AJ_VALUE_FUNCTION, .text = source, .items = file, .count = 3, .handle = &host},
        {AJ_VALUE_ARRAY, .text = names[0], .array = x},
        {AJ_VALUE_ARRAY, .text = names[1], .array = y},
        {AJ_VALUE_PARAMETER, .text = names[2], .items = &f32, .count = 1}};
    aj_kernel *kernel = NULL;
    check(session,
          aj_kernel_define(session->context, &host.base,
                           &(aj_value){AJ_VALUE_CALL, .items = items, .count = 4}, &kernel));
    return kernel;
}

// The names change neither which array an access has, nor the text when it is printed again.
static void check_text_form(Arena *arena, const char *listing) {
    const Function *function = parse_ir(arena, listing);
    Text again = {.arena = arena};
    print_declarations(&again, function->kernel);
    print_function(&again, function);
    assert_string_equal(again.data, listing);
}

ARENA_TEST(any_bytes_may_be_a_name) {
    uint64_t random = 8;
    for (int round = 0; round < 40; round++) {
        const char *names[5];
        for (size_t i = 0; i < COUNT_OF(names); i++)
            names[i] = random_name(arena, &random);
        if (round % 4 == 0)
            names[1] = arena_format(arena, "%s.grad", names[0]);
        Session *session = &(Session){0};
        session_open(session, "interp", "");
        aj_array *x = array_of(session, FLOATS_OF(1, 2)), *y = array_of(session, FLOATS_OF(10));
        aj_kernel *kernel = define(session, x, y, names);
        aj_argument gain = aj_float_argument(names[2], 3);
        check(session, aj_launch(kernel, &gain, 1));
        assert_holds(session, x, FLOATS_OF(3, 6));
        assert_string_equal(session->messages, arena_format(arena, "%s 16\n", names[3]));

        const char *text = NULL;
        check(session, aj_explain(kernel, &gain, 1, 0, "optimise", &text));
        check_text_form(arena, text);
        check(session, aj_explain(kernel, &gain, 1, AJ_EXPLAIN_JSON, NULL, &text));
        for (const char *at = text; *at; at += utf8_length(at))
            assert_true(utf8_length(at));
        if (!strpbrk(names[0], "\xff\xed")) {
            Text quoted = {.arena = arena};
            text_quote(&quoted, names[0]);
            assert_contains(text,
                            arena_format(arena, "'%.*s", (int)quoted.length - 2, quoted.data + 1));
        }
        aj_context_destroy(session->context);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_bytes_may_be_a_name)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
