// Statements. Each maker returns NULL if the place or the kernel's features rule it out.

#include "generator.h"

enum { DEEPEST = 4 };

void restore_scope(Generator *generator, Scope outer, uint32_t variables) {
    generator->scope = outer;
    generator->variables.count = variables;
}

static Phrase *value_of(Generator *generator, Sort sort) {
    return expression(generator, sort, BETWEEN(generator, 1, 3));
}

static Phrase *condition(Generator *generator) {
    return expression(generator, SCALAR_SORT(AJ_U1), BETWEEN(generator, 1, 2));
}

static Phrase *vector_of(Generator *generator, Type type, uint32_t length, Phrase *first) {
    Phrase *vector =
        PHRASE(generator, NO_SORT,
               SPELL(generator, "aj.Vector([%.*s])", 4 * (int)length - 2, "$0, $1, $2, $3"), first);
    while (vector->operands.count < length) {
        Phrase *element = expression(generator, SCALAR_SORT(type), 1);
        PUSH(generator->arena, &vector->operands, element);
    }
    return vector;
}

static Phrase *define_as(Generator *generator, Sort sort, uint32_t length, Phrase *value) {
    Variable *variable = bring_variable(generator, sort.rank ? 't' : 'v', sort);
    variable->length = length;
    return PHRASE(generator, NO_SORT, SPELL(generator, "%s = $0", variable->name), value);
}

static Phrase *define(Generator *generator) {
    Type type = some_type(generator, ALL_TYPES);
    bool is_tile = generator->scope.has_tiles && CHANCE(generator, 70);
    Sort sort = is_tile ? some_tile(generator, type) : SCALAR_SORT(type);
    Phrase *value = value_of(generator, sort);
    if (is_tile || !generator->has[FEATURE_VECTORS] || CHANCE(generator, 60))
        return define_as(generator, sort, 0, value);
    uint32_t length = (uint32_t)BETWEEN(generator, 2, 4);
    return define_as(generator, sort, length, vector_of(generator, type, length, value));
}

// A whole element of an array of vectors.
static Phrase *define_by_load(Generator *generator) {
    if (generator->scope.returns ||
        !(generator->has[FEATURE_VECTORS] || generator->has[FEATURE_FORMATS]))
        return NULL;
    RoleKind role = CHANCE(generator, 30) ? ROLE_OWN : ROLE_READ;
    const Operand *operand =
        find_operand(generator, (Need){role, 0, ALL_TYPES, AJ_NO_TYPE, NO_SORT});
    if (!operand || !operand->channels)
        return NULL;
    Phrase *element = element_of(generator, operand, true, true);
    element->sort = NO_SORT;
    return define_as(generator, SCALAR_SORT(operand->type), operand->channels, element);
}

static bool is_assignable(const Variable *variable, Sort sort) {
    return !variable->is_fixed && (!sort.type || !variable->sort.rank);
}

static Phrase *place_in(Generator *generator, const Variable *variable) {
    if (!variable->length)
        return PHRASE(generator, NO_SORT, variable->name);
    return PHRASE(generator, NO_SORT, SPELL(generator, "%s[$0]", variable->name),
                  index_below(generator, variable->length, NULL));
}

// Half of them carry the old value on, which is what makes a derivative hard.
static const char *some_assignment(Generator *generator, Type type) {
    static const char *const updates[] = {"$0 = $0 + $1", "$0 = $0 * $1", "$0 = $1 - $0",
                                          "$0 += $1",     "$0 *= $1",     "$0 = $0 * $0 + $1"};
    return type != AJ_U1 && CHANCE(generator, 50) ? PICK(generator, updates) : "$0 = $1";
}

static Phrase *assign(Generator *generator) {
    Variable *variable = some_variable(generator, is_assignable, NO_SORT);
    if (!variable || variable->loop != generator->scope.loop)
        return NULL;
    const char *pattern = some_assignment(generator, variable->sort.type);
    Phrase *place = place_in(generator, variable);
    Phrase *value = value_of(generator, variable->sort);
    variable->is_used = false;
    return PHRASE(generator, NO_SORT, pattern, place, value);
}

// ---- Memory

// With no `value`, it stores any.
static Phrase *store_value(Generator *generator, Phrase *value) {
    Need need = {ROLE_OWN, 0, ALL_TYPES, value ? value->sort.type : AJ_NO_TYPE, NO_SORT};
    Operand *operand = generator->scope.returns ? NULL : find_operand(generator, need);
    if (!operand)
        return NULL;
    bool is_whole = operand->channels && CHANCE(generator, 65);
    Phrase *place = element_of(generator, operand, false, is_whole);
    value = value ? converted(generator, operand->type, value)
                  : value_of(generator, SCALAR_SORT(operand->type));
    const char *pattern = some_assignment(generator, operand->type);
    return PHRASE(generator, NO_SORT, pattern, place,
                  is_whole ? vector_of(generator, operand->type, operand->channels, value) : value);
}

static Phrase *store(Generator *generator) {
    if (generator->scope.has_tiles && CHANCE(generator, 80))
        return tile_write(generator, NULL);
    return store_value(generator, NULL);
}

// What no statement has read would be dead code, so most of it is stored.
static void store_leftovers(Generator *generator, Phrases *block, uint32_t first) {
    for (uint32_t i = first; i < generator->variables.count && !generator->scope.returns; i++) {
        Variable *variable = generator->variables.items[i];
        if (variable->is_used || variable->is_fixed || CHANCE(generator, 10))
            continue;
        variable->is_used = true;
        Phrase *value = variable->sort.rank ? NULL : place_in(generator, variable);
        if (value)
            value->sort = variable->sort;
        if (variable->length && variable->sort.type != AJ_U1 && CHANCE(generator, 60))
            value = PHRASE(generator, variable->sort,
                           SPELL(generator, "%s.max() - %s[0]", variable->name, variable->name));
        Phrase *last = value ? store_value(generator, value) : tile_write(generator, variable);
        if (last)
            PUSH(generator->arena, block, last);
    }
}

static Op some_atomic(Generator *generator, bool commutes) {
    Op op = CHANCE(generator, 20) ? OP_ATOMIC_ADD : OP_CONSTANT;
    while (!op_is_atomic(op) || (commutes && atomic_arithmetic(op) == OP_COUNT))
        op = (Op)BELOW(generator, OP_COUNT);
    return op;
}

static Phrase *atomic_call(Generator *generator, Op op, Type type, Phrase *place) {
    Sort sort = SCALAR_SORT(type);
    const char *name =
        op == OP_ATOMIC_ADD && CHANCE(generator, 25) ? "atomic_sub" : op_table[op].name;
    Phrase *first = value_of(generator, sort);
    if (op != OP_ATOMIC_CAS)
        return PHRASE(generator, NO_SORT, SPELL(generator, "aj.%s($0, $1)", name), place, first);
    // Chance would seldom expect what is there.
    const char *pattern =
        CHANCE(generator, 50) ? "aj.atomic_cas($0, $0, $1)" : "aj.atomic_cas($0, $2, $1)";
    return PHRASE(generator, NO_SORT, pattern, place, first, expression(generator, sort, 0));
}

static Phrase *atomic_on_array(Generator *generator) {
    if (generator->scope.returns)
        return NULL;
    bool is_own = CHANCE(generator, 45);
    Op op = generator->has[FEATURE_ATOMICS] ? some_atomic(generator, !is_own) : OP_ATOMIC_ADD;
    Operand *operand =
        find_operand(generator, (Need){is_own ? ROLE_OWN : ROLE_UPDATE, op, op_table[op].types,
                                       some_type(generator, op_table[op].types), NO_SORT});
    if (!operand)
        return NULL;
    if (operand->channels && op != OP_ATOMIC_CAS && CHANCE(generator, 60)) {
        Phrase *place = element_of(generator, operand, false, true);
        Phrase *first = value_of(generator, SCALAR_SORT(operand->type));
        return PHRASE(generator, NO_SORT, SPELL(generator, "aj.%s($0, $1)", op_table[op].name),
                      place, vector_of(generator, operand->type, operand->channels, first));
    }
    Phrase *call =
        atomic_call(generator, op, operand->type, element_of(generator, operand, false, false));
    // A gradient that needs the result is refused unless the compiler sees that the cell is its
    // own.
    bool is_kept = (is_own || !generator->scope.loop) &&
                   CHANCE(generator, generator->has[FEATURE_GRADIENTS] ? 25 : 60);
    return is_kept ? define_as(generator, SCALAR_SORT(operand->type), 0, call) : call;
}

static Phrase *atomic_on_variable(Generator *generator) {
    Variable *variable = some_variable(generator, is_assignable, SCALAR_SORT(AJ_I32));
    if (!variable || !generator->has[FEATURE_ATOMICS])
        return NULL;
    bool is_shared = variable->loop != generator->scope.loop;
    Op op = some_atomic(generator, is_shared);
    if (!type_in(variable->sort.type, op_table[op].types) ||
        (is_shared && !take_role(generator, &variable->role, ROLE_UPDATE, op)))
        return NULL;
    Phrase *call = atomic_call(generator, op, variable->sort.type, place_in(generator, variable));
    variable->is_used = false;
    return is_shared || CHANCE(generator, 50) ? call
                                              : define_as(generator, variable->sort, 0, call);
}

// Who gets which ticket is open, but not which are given out. So a tally of them is certain.
static Phrase *tickets(Generator *generator) {
    if (!generator->has[FEATURE_ATOMICS] || !generator->scope.loop ||
        CHANCE(generator, generator->has[FEATURE_GRADIENTS] ? 90 : 40))
        return NULL;
    Operand *counter =
        find_operand(generator, (Need){ROLE_TICKETS, 0, INTEGERS, AJ_NO_TYPE, NO_SORT});
    Operand *tally =
        find_operand(generator, (Need){ROLE_UPDATE, OP_ATOMIC_XOR, INTEGERS, AJ_NO_TYPE, NO_SORT});
    if (!counter || !tally)
        return NULL;
    Phrase *place = element_of(generator, counter, false, false);
    Text first = {.arena = generator->arena};
    for (int axis = 0; axis < tally->rank; axis++)
        text_add(&first, axis ? ", 0" : "0");
    return PHRASE(generator, NO_SORT,
                  SPELL(generator, "%s[%s]%s ^= aj.%s(aj.atomic_add($0, aj.%s(%d)) * 37)",
                        tally->declaration.argument.name, tally->rank ? first.data : "None",
                        tally->channels ? "[0]" : "", type_name(tally->type),
                        type_name(counter->type), BETWEEN(generator, 1, 5)),
                  place);
}

static Phrase *effect(Generator *generator) {
    if (!generator->has[FEATURE_EFFECTS])
        return NULL;
    Sort sort = SCALAR_SORT(some_type(generator, NUMBERS));
    if (CHANCE(generator, 50))
        return store_value(generator, PHRASE(generator, sort, "aj.random($T)"));
    Phrase *first = value_of(generator, sort);
    return PHRASE(generator, NO_SORT, "print($0, $1)", first, condition(generator));
}

// ---- Control flow

static Phrase *jump(Generator *generator) {
    const Scope *scope = &generator->scope;
    if (scope->returns && CHANCE(generator, 60))
        return PHRASE(generator, NO_SORT, "return $0",
                      value_of(generator, SCALAR_SORT(scope->returns)));
    if (scope->can_break && CHANCE(generator, 60))
        return PHRASE(generator, NO_SORT, "break");
    return scope->can_continue ? PHRASE(generator, NO_SORT, "continue") : NULL;
}

static Phrase *branch(Generator *generator) {
    if (!generator->has[FEATURE_BRANCHES] || generator->scope.depth >= DEEPEST)
        return NULL;
    Phrase *statement = PHRASE(generator, NO_SORT, "if $0:", condition(generator));
    Scope outer = generator->scope;
    uint32_t variables = generator->variables.count;
    for (int arm = 0, arms = 1 + CHANCE(generator, 45); arm < arms; arm++) {
        Phrases *block = arm ? &statement->otherwise : &statement->body;
        generator->scope.depth++;
        bool jumps = !arm && CHANCE(generator, 30);
        fill_body(generator, block, BETWEEN(generator, !jumps, 2));
        Phrase *last = jumps ? jump(generator) : NULL;
        if (last)
            PUSH(generator->arena, block, last);
        restore_scope(generator, outer, variables);
    }
    return statement;
}

// Its counter comes first in its body, so that `continue` cannot skip it.
static Phrase *open_while(Generator *generator) {
    const char *fuel = fresh_name(generator, 'w');
    Phrase *loop =
        PHRASE(generator, NO_SORT, SPELL(generator, "%s = 0\nwhile %s < $N and $0:", fuel, fuel),
               condition(generator));
    loop->number = (uint32_t)BETWEEN(generator, 1, 5);
    PUSH(generator->arena, &loop->body,
         PHRASE(generator, NO_SORT, SPELL(generator, "%s += 1", fuel)));
    generator->scope.depth++;
    generator->scope.repeats *= loop->number;
    generator->scope.can_break = generator->scope.can_continue = true;
    return loop;
}

static Phrase *serial_loop(Generator *generator) {
    Scope outer = generator->scope;
    if (!generator->has[FEATURE_LOOPS] || outer.depth >= DEEPEST || outer.repeats > 3000)
        return NULL;
    uint32_t variables = generator->variables.count;
    bool is_pipeline = CHANCE(generator, outer.has_tiles ? 60 : 5);
    Phrase *loop = CHANCE(generator, 25)
                       ? open_while(generator)
                       : open_range(generator, is_pipeline ? LOOP_PIPELINE : LOOP_SERIAL);
    fill_body(generator, &loop->body, BETWEEN(generator, 1, 3));
    restore_scope(generator, outer, variables);
    return loop;
}

static Phrase *parallel_loop(Generator *generator) {
    Scope outer = generator->scope;
    if (outer.depth)
        return NULL;
    uint32_t variables = generator->variables.count;
    // They are slow to compile, so a kernel seldom has two.
    bool has_tiles = generator->has[FEATURE_TILES] && CHANCE(generator, 95);
    generator->has[FEATURE_TILES] &= !has_tiles || CHANCE(generator, 10);
    Phrase *loop = (has_tiles ? open_tile_loop : open_parallel_loop)(generator);
    generator->budget = has_tiles ? BETWEEN(generator, 8, 25) : MAX(generator->budget, 15);
    if (has_tiles && !STRAYS(generator, 60))
        add_accumulation(generator, &loop->body);
    fill_body(generator, &loop->body, BETWEEN(generator, !loop->body.count, has_tiles ? 3 : 5));
    store_leftovers(generator, &loop->body, variables);
    restore_scope(generator, outer, variables);
    return loop;
}

// ---- Blocks

static Phrase *statement(Generator *generator) {
    static Phrase *(*const makers[])(Generator *) = {
        define_by_load,  define_by_load, define,      define,      define,
        assign,          assign,         assign,      store,       store,
        store,           branch,         branch,      effect,      atomic_on_array,
        atomic_on_array, tickets,        serial_loop, serial_loop, atomic_on_variable};
    for (;;) {
        bool is_parallel = !generator->scope.depth && CHANCE(generator, 70);
        Phrase *made = (is_parallel ? parallel_loop : PICK(generator, makers))(generator);
        if (made)
            return made;
    }
}

void fill_body(Generator *generator, Phrases *block, int count) {
    uint32_t first = generator->variables.count;
    for (int i = 0; i < count && (!i || generator->budget > 0); i++) {
        Phrase *made = statement(generator);
        PUSH(generator->arena, block, made);
    }
    store_leftovers(generator, block, first);
}

void add_function(Generator *generator) {
    Sort sort = SCALAR_SORT(some_type(generator, ALL_TYPES));
    Scope outer = generator->scope;
    generator->scope = (Scope){.depth = 1, .repeats = 100, .returns = sort.type};
    generator->budget = 25;
    const char *first = bring_variable(generator, 'a', sort)->name;
    const char *second = bring_variable(generator, 'a', sort)->name;
    Phrase *function =
        PHRASE(generator, sort,
               SPELL(generator, "@aj.func\ndef helper(%s: $T, %s: $T) -> $T:", first, second));
    fill_body(generator, &function->body, BETWEEN(generator, 1, 3));
    generator->budget = 5;
    PUSH(generator->arena, &function->body,
         PHRASE(generator, NO_SORT, "return $0", value_of(generator, sort)));
    restore_scope(generator, outer, 0);
    PUSH(generator->arena, &generator->draft->functions, function);
}
