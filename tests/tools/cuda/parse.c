// Reads a module, which has one directive, label or instruction on each line. Whether operands suit
// their instructions is left to ptxas, which the tests run too.

#include <ctype.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "machine.h"

typedef struct Spelling {
    const char *text;  // without the types and the vector
    const char *kinds; // of the first type
    Opcode opcode, update;
    Space space;
} Spelling;

// Float arithmetic must name its rounding, or ptxas could fuse it.
// clang-format off
#define PURE(text, kinds, opcode) {text, kinds, opcode, MOV, NO_SPACE}
#define ATOMIC(name, kinds, update) \
    {"atom.global." name, kinds, ATOM, update, GLOBAL}, {"red.global." name, kinds, RED, update, GLOBAL}, \
    {"atom.shared." name, kinds, ATOM, update, SHARED}, {"red.shared." name, kinds, RED, update, SHARED}
static const Spelling spellings[] = {
    PURE("mov", "pbusf", MOV), PURE("neg", "sf", NEG), PURE("abs", "sf", ABS),
    PURE("not", "pb", NOT), PURE("sqrt.rn", "f", SQRT), PURE("selp", "busf", SELP),
    PURE("add", "us", ADD), PURE("add.rn", "f", ADD), PURE("sub", "us", SUB),
    PURE("sub.rn", "f", SUB), PURE("mul.lo", "us", MUL), PURE("mul.rn", "f", MUL),
    PURE("div", "us", DIV), PURE("div.rn", "f", DIV), PURE("rem", "us", REM),
    PURE("min", "usf", MIN), PURE("max", "usf", MAX), PURE("and", "pb", AND),
    PURE("or", "pb", OR), PURE("xor", "pb", XOR), PURE("shl", "b", SHL), PURE("shr", "us", SHR),
    PURE("fma.rn", "f", MAD), PURE("mad.lo", "us", MAD), PURE("mad.hi", "u", MAD_HIGH),
    PURE("mul.wide", "us", MUL), PURE("setp.eq", "busf", EQ), PURE("setp.ne", "bus", NE),
    PURE("setp.neu", "f", NE), PURE("setp.lt", "usf", LT), PURE("setp.le", "usf", LE),
    PURE("bfe", "us", BFE), PURE("bfi", "b", BFI), PURE("brev", "b", BREV), PURE("clz", "b", CLZ),
    PURE("prmt", "b", PRMT),
    PURE("cvt", "usf", CVT), PURE("cvt.rn", "f", CVT_NEAREST), PURE("cvt.rzi", "us", CVT_TRUNCATE),
    PURE("cvt.rmi", "f", CVT_FLOOR), PURE("cvt.rpi", "f", CVT_CEIL),
    PURE("activemask", "b", ACTIVE), PURE("shfl.sync.idx", "b", SHUFFLE),
    PURE("shfl.sync.bfly", "b", BUTTERFLY), PURE("vote.sync.any", "p", ANY),
    PURE("match.any.sync", "b", MATCH), PURE("bra", "", BRANCH), PURE("call", "", CALL),
    PURE("ret", "", RETURN), PURE("bar.sync", "", BARRIER),
    {"ld.global", "busf", LOAD, MOV, GLOBAL}, {"ld.relaxed.gpu.global", "b", LOAD, MOV, GLOBAL},
    {"ld.global.nc", "busf", LOAD, MOV, READ_ONLY}, {"ld.param", "busf", LOAD, MOV, PARAMETER},
    {"ld.local", "busf", LOAD, MOV, LOCAL}, {"ld.shared", "busf", LOAD, MOV, SHARED},
    {"st.global", "busf", STORE, MOV, GLOBAL}, {"st.local", "busf", STORE, MOV, LOCAL},
    {"st.shared", "busf", STORE, MOV, SHARED},
    ATOMIC("add", "usf", ADD), ATOMIC("min", "us", MIN), ATOMIC("max", "us", MAX),
    ATOMIC("and", "b", AND), ATOMIC("or", "b", OR), ATOMIC("xor", "b", XOR),
    {"atom.global.exch", "b", ATOM, EXCH, GLOBAL}, {"atom.global.cas", "b", ATOM, CAS, GLOBAL},
    {"atom.shared.exch", "b", ATOM, EXCH, SHARED}, {"atom.shared.cas", "b", ATOM, CAS, SHARED},
    {"ld.relaxed.gpu.shared", "b", LOAD, CAS, SHARED}, PURE("cvta.param", "u", MOV),
    PURE("rcp.approx.ftz", "f", RCP), PURE("rsqrt.approx.ftz", "f", RSQRT),
};

// Instructions that are spelled whole. Each %u fills the next of m, n and k.
typedef struct Pattern {
    const char *text;
    unsigned capability; // the least; 91 stands for sm_90a
    Statement statement;
} Pattern;

#define F16 {'f', 16}
#define BF16 {'B', 16}
#define S8 {'s', 8}
#define BOX "async.bulk.tensor.%ud."
static const Pattern patterns[] = {
    {"cvt.rn.f16x2.f32", 80, {CVT_PAIR, .type = F16}},
    {"cvt.rn.bf16x2.f32", 80, {CVT_PAIR, .type = BF16}},
    {"ldmatrix.sync.aligned.m8n8.x%u.shared.b16", 75, {.opcode = LOAD_MATRICES}},
    {"ldmatrix.sync.aligned.m8n8.x%u.trans.shared.b16", 75, {LOAD_MATRICES, .transposes = true}},
    {"mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32", 75, {MMA, .type = F16, .m = 16, 8, 8}},
    {"mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32", 75, {MMA, .type = S8, .m = 8, 8, 16}},
    {"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", 80, {MMA, .type = F16, .m = 16, 8, 16}},
    {"mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", 80, {MMA, .type = BF16, .m = 16, 8, 16}},
    {"mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32", 80, {MMA, .type = S8, .m = 16, 8, 32}},
    {"wgmma.mma_async.sync.aligned.m%un%uk16.f32.f16.f16", 91, {WGMMA, .type = F16, .k = 16}},
    {"wgmma.mma_async.sync.aligned.m%un%uk16.f32.bf16.bf16", 91, {WGMMA, .type = BF16, .k = 16}},
    {"wgmma.mma_async.sync.aligned.m%un%uk32.s32.s8.s8", 91, {WGMMA, .type = S8, .k = 32}},
    {"wgmma.fence.sync.aligned", 91, {.opcode = WGMMA_FENCE}},
    {"wgmma.commit_group.sync.aligned", 91, {COMMIT, .queue = PRODUCTS}},
    {"wgmma.wait_group.sync.aligned", 91, {AWAIT, .queue = PRODUCTS}},
    {"cp.async.cg.shared.global", 80, {.opcode = COPY}},
    {"cp.async.commit_group", 80, {COMMIT, .queue = COPIES}},
    {"cp.async.wait_group", 80, {AWAIT, .queue = COPIES}},
    {"cp." BOX "shared::cluster.global.mbarrier::complete_tx::bytes", 90, {.opcode = FETCH_BOX}},
    {"cp." BOX "global.shared::cta.bulk_group", 90, {.opcode = SEND_BOX}},
    {"cp.reduce." BOX "global.shared::cta.add.bulk_group", 90, {SEND_BOX, .update = ADD}},
    {"cp.async.bulk.commit_group", 90, {COMMIT, .queue = SENDS}},
    {"cp.async.bulk.wait_group.read", 90, {AWAIT, .queue = SENDS}},
    {"bar.warp.sync", 75, {.opcode = WARP_BARRIER}},
    {"fence.proxy.async.shared::cta", 90, {.opcode = PROXY_FENCE}},
    {"mbarrier.init.shared.b64", 80, {.opcode = MBARRIER_INIT}},
    {"mbarrier.arrive.shared.b64", 80, {.opcode = ARRIVE}},
    {"mbarrier.arrive.expect_tx.shared.b64", 90, {.opcode = ARRIVE}},
    {"mbarrier.try_wait.parity.shared.b64", 90, {.opcode = TRY_WAIT}},
    {"setmaxnreg.dec.sync.aligned.u32", 91, {.opcode = SHED_REGISTERS}},
    {"setmaxnreg.inc.sync.aligned.u32", 91, {.opcode = GAIN_REGISTERS}},
};

static const char *const specials[SPECIALS] = {
    "%tid.x", "%ntid.x", "%ctaid.x", "%nctaid.x", "%laneid", "%lanemask_lt", "%lanemask_gt"};
// clang-format on

// The registers with one prefix, or one register with that name.
typedef struct Bank {
    char name[NAME_SIZE];
    uint32_t first, count;
    uint8_t width;
} Bank;

typedef struct Parser {
    Module *module;
    Routine *routine;
    uint32_t line;
    uint32_t shared_registers; // the specials, and those of every function
    Bank banks[8];
    uint32_t bank_count;
    uint32_t *labels, lines;
    Datum *next_datum;
    char external[NAME_SIZE]; // the name of dynamic shared memory
    char *error;
    jmp_buf failure;
} Parser;

static _Noreturn void reject(Parser *parser, const char *problem, const char *text) {
    snprintf(parser->error, ERROR_SIZE, "line %u: %s: %.100s", parser->line, problem, text);
    longjmp(parser->failure, 1);
}

static bool take(const char **cursor, const char *prefix) {
    bool matches = !strncmp(*cursor, prefix, strlen(prefix));
    *cursor += matches ? strlen(prefix) : 0;
    return matches;
}

static void take_word(Parser *parser, const char **cursor, char *word) {
    size_t length = strcspn(*cursor, " ,;()[]{}<+");
    if (!length || length >= NAME_SIZE)
        reject(parser, "expected a word", *cursor);
    memcpy(word, *cursor, length);
    word[length] = '\0';
    *cursor += length;
}

static uint32_t take_count(const char **cursor) {
    char *end = NULL;
    unsigned long count = strtoul(*cursor, &end, 10);
    *cursor = end;
    return (uint32_t)count;
}

// ---- Declarations

static void declare_registers(Parser *parser, const char **cursor) {
    if (parser->bank_count == sizeof(parser->banks) / sizeof(Bank))
        reject(parser, "too many declarations", *cursor);
    Bank *bank = &parser->banks[parser->bank_count++];
    bank->width = take(cursor, "pred ") ? 1 : take(cursor, "b32 ") ? 32 : 64;
    if (bank->width == 64 && !take(cursor, "b64 "))
        reject(parser, "unknown type", *cursor);
    take_word(parser, cursor, bank->name);
    bank->count = take(cursor, "<") ? take_count(cursor) : 0;
    bank->first = parser->routine->registers;
    parser->routine->registers += bank->count ? bank->count : 1;
}

static void add_variable(Routine *routine, const Variable *variable) {
    Variable *grown = allocate(routine->variable_count + 1, sizeof(Variable));
    if (routine->variables)
        memcpy(grown, routine->variables, routine->variable_count * sizeof(Variable));
    free(routine->variables);
    routine->variables = grown;
    grown[routine->variable_count++] = *variable;
}

static void declare_variable(Parser *parser, const char **cursor, Space space) {
    Routine *routine = parser->routine;
    Variable variable = {.space = space, .offset = routine->sizes[space]};
    if (!take(cursor, ".align ") || take_count(cursor) % 8 || !take(cursor, " .b8 "))
        reject(parser, "unknown type", *cursor);
    take_word(parser, cursor, variable.name);
    variable.size = take(cursor, "[") ? take_count(cursor) : 0;
    routine->sizes[space] += variable.size;
    if (routine->sizes[space] > (space == LOCAL ? 512 << 10 : space == SHARED ? 48 << 10 : 4096))
        reject(parser, "too much memory", variable.name);
    add_variable(routine, &variable);
}

static void begin_routine(Parser *parser, const char *cursor, bool is_entry) {
    Module *module = parser->module;
    Routine *routine = parser->routine = &module->routines[module->routine_count++];
    *routine = (Routine){.module = module,
                         .is_entry = is_entry,
                         .start = module->statement_count,
                         .first_register = parser->shared_registers,
                         .registers = parser->shared_registers};
    parser->bank_count = 0;
    if (take(&cursor, "(.reg .")) {
        declare_registers(parser, &cursor);
        take(&cursor, ") ");
    }
    take_word(parser, &cursor, routine->name);
    while (take(&cursor, "(.reg .") || take(&cursor, ", .reg ."))
        declare_registers(parser, &cursor);
    if (take(&cursor, "(.param "))
        declare_variable(parser, &cursor, PARAMETER);
    routine->most_threads = take(&cursor, "]) .maxntid ") ? take_count(&cursor) : 1024;
    routine->most_registers = take(&cursor, ", 1, 1 .maxnreg ") ? take_count(&cursor) : 0;
    routine->dynamic_limit = 48 << 10;
    if (is_entry && *parser->external) {
        Variable external = {.space = SHARED};
        memcpy(external.name, parser->external, NAME_SIZE);
        add_variable(routine, &external);
    }
}

static void end_routine(Parser *parser) {
    Module *module = parser->module;
    for (uint32_t i = parser->routine->start; i < module->statement_count; i++) {
        Statement *branch = &module->statements[i];
        if (branch->opcode != BRANCH)
            continue;
        uint64_t label = branch->data[0].value;
        if (label >= parser->lines || !parser->labels[label])
            reject(parser, "a label is not defined", parser->routine->name);
        branch->data[0].value = parser->labels[label] - 1;
    }
    memset(parser->labels, 0, parser->lines * sizeof(uint32_t));
    if (!parser->routine->is_entry)
        parser->shared_registers = parser->routine->registers;
    parser->routine = NULL;
}

// ---- Instructions

static Datum find_register(Parser *parser, const char *word) {
    for (uint32_t i = 0; i < parser->bank_count; i++) {
        const Bank *bank = &parser->banks[i];
        const char *rest = word;
        if (!take(&rest, bank->name) || (bank->count && !isdigit((unsigned char)*rest)))
            continue;
        uint32_t number = take_count(&rest);
        if (!*rest && (number < bank->count || !number))
            return (Datum){true, bank->width, bank->first + number};
    }
    for (uint32_t i = 0; i < SPECIALS; i++)
        if (!strcmp(word, specials[i]))
            return (Datum){true, 32, i};
    reject(parser, "unknown register", word);
}

static Datum take_datum(Parser *parser, const char **cursor) {
    char word[NAME_SIZE];
    take_word(parser, cursor, word);
    if (*word == '%')
        return find_register(parser, word);
    if (*word == '0' && (word[1] == 'f' || word[1] == 'd'))
        return (Datum){.value = strtoull(word + 2, NULL, 16)};
    if (!isalpha((unsigned char)*word) || *word == 'L')
        return (Datum){.value = strtoull(word + (*word == 'L'), NULL, 0)};
    for (uint32_t i = 0; i < parser->routine->variable_count; i++)
        if (!strcmp(word, parser->routine->variables[i].name))
            return (Datum){.value = (uint64_t)(i + 1) << VARIABLE_BITS};
    for (uint32_t i = 0; i + 1 < parser->module->routine_count; i++)
        if (!strcmp(word, parser->module->routines[i].name))
            return (Datum){.value = i};
    reject(parser, "unknown name", word);
}

// Takes the last part off an opcode, if that is a letter of `kinds` and a number.
static bool cut_suffix(char *opcode, const char *kinds, DataType *type) {
    char *dot = strrchr(opcode, '.');
    bool is_predicate = dot && !strcmp(dot, ".pred") && strchr(kinds, 'p');
    if (!dot || !(is_predicate ||
                  (strchr(kinds, dot[1]) && isdigit((unsigned char)dot[2]) && !strchr(dot, 'x'))))
        return false;
    *type = (DataType){dot[1], is_predicate ? 1 : (uint8_t)strtoul(dot + 2, NULL, 10)};
    *dot = '\0';
    return true;
}

static bool fits_pattern(const char *word, const char *pattern, Statement *statement) {
    unsigned *numbers[] = {&statement->m, &statement->n};
    for (int count = 0; *pattern;) {
        if (count < 2 && take(&pattern, "%u"))
            *numbers[count++] = take_count(&word);
        else if (*word++ != *pattern++)
            return false;
    }
    return !*word;
}

static void take_pattern(Parser *parser, const char *word, Statement *statement) {
    const Module *module = parser->module;
    for (const Pattern *row = patterns; row < patterns + sizeof(patterns) / sizeof(*row); row++) {
        Statement found = row->statement;
        if (!fits_pattern(word, row->text, &found))
            continue;
        if (row->capability > module->capability + module->is_specific)
            reject(parser, "the target lacks an instruction", word);
        found.guard = statement->guard;
        found.negates = statement->negates;
        *statement = found;
        return;
    }
    reject(parser, "unknown instruction", word);
}

static void take_opcode(Parser *parser, const char **cursor, Statement *statement) {
    char word[NAME_SIZE];
    char whole[NAME_SIZE];
    DataType vector = {.width = 1};
    take_word(parser, cursor, word);
    memcpy(whole, word, NAME_SIZE);
    cut_suffix(word, "pbusf", &statement->source);
    if (!cut_suffix(word, "pbusf", &statement->type))
        statement->type = statement->source;
    cut_suffix(word, "v", &vector);
    statement->length = vector.width;
    for (size_t i = 0; i < sizeof(spellings) / sizeof(Spelling); i++) {
        const Spelling *row = &spellings[i];
        if (strcmp(word, row->text) != 0 || !strchr(row->kinds, statement->type.kind))
            continue;
        statement->opcode = row->opcode;
        statement->update = row->update;
        statement->space = row->space;
        return;
    }
    take_pattern(parser, whole, statement);
}

static void parse_statement(Parser *parser, const char *cursor) {
    Statement *statement = &parser->module->statements[parser->module->statement_count++];
    if (take(&cursor, "@")) {
        statement->negates = take(&cursor, "!");
        statement->guard = take_datum(parser, &cursor);
        take(&cursor, " ");
    }
    take_opcode(parser, &cursor, statement);
    statement->line = parser->line;
    statement->data = parser->next_datum;
    if (statement->opcode == MOV && strchr(cursor, '{'))
        statement->opcode = cursor[1] == '{' ? SPLIT : JOIN;
    while (*(cursor += strspn(cursor, " ,()[]{}")) != ';') {
        if (statement->count == UINT8_MAX)
            reject(parser, "too many operands", cursor);
        if (take(&cursor, "+"))
            statement->displacement = (int64_t)take_datum(parser, &cursor).value;
        else
            statement->data[statement->count++] = take_datum(parser, &cursor);
    }
    parser->next_datum += statement->count;
    if (statement->displacement != (int32_t)statement->displacement)
        reject(parser, "a displacement has more than 32 bits", "");
}

static void parse_line(Parser *parser, const char *cursor) {
    cursor += strspn(cursor, " ");
    if (!*cursor || *cursor == '{' || take(&cursor, ".version ") || take(&cursor, ".address_size"))
        return;
    const char *omitted = getenv("ADJOIN_TEST_OMIT");
    if (omitted && strstr(cursor, omitted))
        return;
    if (take(&cursor, ".target sm_")) {
        parser->module->capability = take_count(&cursor);
        parser->module->is_specific = *cursor == 'a';
        return;
    }
    if (take(&cursor, ".extern .shared .align 1024 .b8 "))
        take_word(parser, &cursor, parser->external);
    else if (take(&cursor, ".func "))
        begin_routine(parser, cursor, false);
    else if (take(&cursor, ".visible .entry "))
        begin_routine(parser, cursor, true);
    else if (!parser->routine)
        reject(parser, "this is outside any function", cursor);
    else if (*cursor == '}')
        end_routine(parser);
    else if (take(&cursor, ".reg ."))
        declare_registers(parser, &cursor);
    else if (take(&cursor, ".local "))
        declare_variable(parser, &cursor, LOCAL);
    else if (take(&cursor, ".shared "))
        declare_variable(parser, &cursor, SHARED);
    else if (take(&cursor, "L"))
        parser->labels[take_count(&cursor) % parser->lines] = parser->module->statement_count + 1;
    else
        parse_statement(parser, cursor);
}

static bool parse_lines(Parser *parser, char *text) {
    if (setjmp(parser->failure))
        return false;
    for (char *line = NULL; (line = strsep(&text, "\n"));) {
        parser->line++;
        parse_line(parser, line);
    }
    return true;
}

Module *parse_module(const char *text, char *error) {
    Parser parser = {.shared_registers = SPECIALS, .lines = 1, .error = error};
    size_t routines = 0;
    for (const char *end = text; (end = strchr(end, '\n')); end++) {
        parser.lines++;
        routines += end[1] == '.';
    }
    size_t words = 1;
    for (const char *letter = text; *letter; letter++)
        words += *letter == ',' || *letter == ';';
    Module *module = parser.module = allocate(1, sizeof(Module));
    module->data = parser.next_datum = allocate(words + UINT8_MAX, sizeof(Datum));
    module->statements = allocate(parser.lines, sizeof(Statement));
    module->routines = allocate(routines + 1, sizeof(Routine));
    parser.labels = allocate(parser.lines, sizeof(uint32_t));
    char *copy = strdup(text);
    bool is_read = parse_lines(&parser, copy);
    free(copy);
    free(parser.labels);
    if (is_read)
        return module;
    free_module(module);
    return NULL;
}

void free_module(Module *module) {
    for (uint32_t i = 0; i < module->routine_count; i++)
        free(module->routines[i].variables);
    free(module->statements);
    free(module->data);
    free(module->routines);
    free(module);
}
