#include "random_accesses.h"

#include "ir/text.h"
#include "support.h"

enum { RANK = 2, TERMS = 2, MOST_PATTERNS = 3, DEEPEST = 3 };

// The names that an index may use. Those of loops stand for zero outside them.
static const char *const names[] = {"%c0", "%c1", "%c2", "$m", "$n", "%few", "%j1", "%j2", "%t1"};

typedef struct Pattern {
    uint32_t names[RANK][TERMS];
    int factors[RANK][TERMS];
} Pattern;

typedef struct Author {
    Text text;
    uint64_t state;
    AccessStyle style;
    Pattern patterns[MOST_PATTERNS];
    uint32_t pattern_count, reach, spacing, widest, values;
    bool are_in_line, are_huge, are_aliased;
    uint32_t loops[DEEPEST + 1]; // what numbers the values of each loop that is open
} Author;

static uint32_t below(Author *author, uint32_t limit) {
    return random_below(&author->state, limit);
}

static void choose_patterns(Author *author) {
    author->pattern_count = below(author, 2) ? 1 : 1 + below(author, MOST_PATTERNS);
    for (uint32_t i = 0; i < author->pattern_count * RANK * TERMS; i++) {
        Pattern *pattern = &author->patterns[i / (RANK * TERMS)];
        uint32_t axis = i / TERMS % RANK, term = i % TERMS;
        bool is_counter = term == 0 && !author->style.has_control;
        pattern->names[axis][term] = !is_counter        ? 3 + below(author, COUNT_OF(names) - 3)
                                     : below(author, 4) ? axis
                                                        : below(author, 3);
        pattern->factors[axis][term] = term && below(author, 3) ? 0
                                       : below(author, 2)       ? 1
                                                                : (int)below(author, 13) - 6;
    }
}

static const char *name_of(Author *author, uint32_t name) {
    if (names[name][1] == 'c')
        return name < author->style.axes ? names[name] : "0:i32";
    if (names[name][1] != 'j' && names[name][1] != 't')
        return names[name];
    uint32_t loop = author->loops[names[name][2] - '0'];
    return loop ? arena_format(author->text.arena, "%%%c%u", names[name][1], loop) : "0:i32";
}

static uint32_t write_index(Author *author, const Pattern *pattern, uint32_t axis, int constant) {
    uint32_t v = ++author->values;
    for (uint32_t term = 0; term < TERMS; term++)
        text_format(&author->text, "%%p%u_%u:i32 = mul %s, %d:i32\n", v, term,
                    name_of(author, pattern->names[axis][term]), pattern->factors[axis][term]);
    uint32_t first = below(author, 16) == 0;
    text_format(&author->text, "%%s%u:i32 = add %%p%u_%u, %%p%u_%u\n", v, v, first, v, !first);
    if (author->are_huge)
        constant += ((int)below(author, 3) - 1) * ((1 << 30) - (1 << 20));
    uint32_t width = 1 + below(author, author->widest);
    text_format(&author->text, "%%%c%u:i32 = add %%s%u, %d:i32\n", width > 1 ? 'a' : 'i', v, v,
                constant);
    if (width > 1)
        text_format(&author->text, "%%i%u:i32 = span #1 #%u %%a%u\n", v, width, v);
    return v;
}

static void write_access(Author *author) {
    const Pattern *pattern = &author->patterns[below(author, author->pattern_count)];
    bool writes = below(author, 2);
    int row = (int)(below(author, author->reach) * author->spacing);
    int column = author->are_in_line ? row + (int)(writes * author->reach)
                                     : (int)below(author, author->reach) - 3;
    uint32_t i = write_index(author, pattern, 0, row), j = write_index(author, pattern, 1, column);
    uint32_t array = author->are_aliased ? below(author, 32) : 2;
    const char *cell = arena_format(author->text.arena,
                                    array == 0   ? "@line, %%i%u"
                                    : array == 1 ? "@y, %%i%u, %%i%u"
                                                 : "@x, %%i%u, %%i%u",
                                    i, j);
    if (writes)
        text_format(&author->text, "store %s, 1:f32\n", cell);
    else
        text_format(&author->text, "%%v%u:f32 = load %s\n", j, cell);
}

static void write_block(Author *author, uint32_t count, uint32_t depth, uint32_t loops) {
    while (count) {
        if (!author->style.has_control || depth == DEEPEST || below(author, count) > 1) {
            write_access(author);
            count--;
            continue;
        }
        uint32_t inside = 1 + below(author, count), v = ++author->values;
        count -= inside;
        if (below(author, 4)) {
            text_format(&author->text, "loop $n, 1:u1 (%%j%u:i32) {\n%%t%u:i32 = xor %%j%u, $m\n",
                        v, v, v);
            author->loops[loops + 1] = v;
            write_block(author, inside, depth + 1, loops + 1);
            author->loops[loops + 1] = 0;
            text_add(&author->text, "yield 1:u1\n}\n");
        } else {
            text_add(&author->text, "if $b {\n");
            write_block(author, inside / 2, depth + 1, loops);
            text_add(&author->text, "} else {\n");
            write_block(author, inside - inside / 2, depth + 1, loops);
            text_add(&author->text, "}\n");
        }
    }
}

static Function *write_task(Author *author) {
    static const char *const counters[] = {"", "(%c0:i32)", "(%c0:i32, %c1:i32)",
                                           "(%c0:i32, %c1:i32, %c2:i32)"};
    Arena *arena = author->text.arena;
    author->text = (Text){.arena = arena};
    text_format(
        &author->text,
        "array @x f32[?, ?]\narray @y f32[?, ?] overlaps @x\narray @line f32[?] overlaps @x\n"
        "scalar $m i32\nscalar $n i32\nscalar $b u1\nfunction %s {\n%%few:i32 = and $m, 3:i32\n",
        counters[author->style.axes]);
    uint32_t count = 1 + below(author, 2 * author->style.accesses);
    if (author->style.has_control && below(author, 2)) {
        author->loops[1] = ++author->values;
        text_format(&author->text, "loop $n, 1:u1 (%%j%u:i32) {\n%%t%u:i32 = xor %%j%u, $m\n",
                    author->values, author->values, author->values);
        write_block(author, count, 1, 1);
        text_add(&author->text, "yield 1:u1\n}\n");
        author->loops[1] = 0;
    } else {
        write_block(author, count, 0, 0);
    }
    text_add(&author->text, "}");
    return parse_ir(arena, text_string(&author->text));
}

Tasks random_accesses(Arena *arena, uint64_t seed, uint32_t task_count, AccessStyle style) {
    Author author = {{.arena = arena}, seed, style, .widest = 1};
    choose_patterns(&author);
    author.reach = 1 + below(&author, below(&author, 2) ? 8 : style.accesses);
    author.spacing = 1 + below(&author, 3);
    if (below(&author, 3) == 0)
        author.widest += below(&author, 6);
    author.are_in_line = below(&author, 3) == 0;
    author.are_huge = below(&author, 10) == 0;
    author.are_aliased = below(&author, 6) == 0;
    Tasks tasks = {0};
    for (uint32_t i = 0; i < task_count; i++) {
        PUSH(arena, &tasks, (Task){.body = write_task(&author)});
        LAST(tasks).body->kernel = tasks.items[0].body->kernel;
    }
    return tasks;
}
