// A kernel's features, names and parameters.

#include "generator.h"

const char *fresh_name(Generator *generator, char letter) {
    return SPELL(generator, "%c%u", letter, generator->names++);
}

Type some_type(Generator *generator, Types allowed) {
    Types own = allowed & generator->types;
    Types narrow = allowed & ~(TYPE_BIT(AJ_I64) | TYPE_BIT(AJ_U64) | TYPE_BIT(AJ_F64));
    return roll_type(&generator->dice, own ? own : narrow ? narrow : allowed);
}

Variable *bring_variable(Generator *generator, char letter, Sort sort) {
    Variable *variable = NEW(generator->arena, Variable);
    *variable = (Variable){fresh_name(generator, letter), sort, .loop = generator->scope.loop};
    PUSH(generator->arena, &generator->variables, variable);
    return variable;
}

const char *add_number(Generator *generator, Type type, Bits bits) {
    Declaration *declaration = NEW(generator->arena, Declaration);
    declaration->argument = (Argument){fresh_name(generator, 'n'), .type = type, .bits = bits};
    declaration->annotation = SPELL(generator, "aj.%s", type_name(type));
    PUSH(generator->arena, &generator->draft->parameters, declaration);
    return declaration->argument.name;
}

static void choose_features(Generator *generator) {
    static const uint32_t percents[FEATURE_COUNT] = {
        [FEATURE_GRADIENTS] = 45, [FEATURE_TILES] = 20,       [FEATURE_FORMATS] = 25,
        [FEATURE_VIEWS] = 50,     [FEATURE_ATOMICS] = 60,     [FEATURE_BRANCHES] = 70,
        [FEATURE_LOOPS] = 70,     [FEATURE_WILD_BOUNDS] = 40, [FEATURE_VECTORS] = 35,
        [FEATURE_FUNCTIONS] = 15, [FEATURE_EFFECTS] = 10,     [FEATURE_STENCILS] = 30,
        [FEATURE_ALIGNED] = 40};
    static const uint32_t any_extents[] = {1, 2, 3, 4, 5, 7, 8, 8, 12, 16, 17, 32};
    static const uint32_t aligned_extents[] = {8, 16, 16, 16, 16, 16, 32, 32, 32, 64};
    bool *has = generator->has;
    for (Feature feature = 0; feature < FEATURE_COUNT; feature++)
        has[feature] = CHANCE(generator, percents[feature]);
    has[FEATURE_ALIGNED] &= has[FEATURE_TILES];
    for (size_t i = 0; i < COUNT_OF(generator->extents); i++)
        generator->extents[i] =
            has[FEATURE_ALIGNED] ? PICK(generator, aligned_extents) : PICK(generator, any_extents);
    if (has[FEATURE_ALIGNED] && CHANCE(generator, 25))
        generator->extents[0] = 64; // the rows of a warpgroup
    for (int count = BETWEEN(generator, 1, 4); count-- > 0;) {
        Types wanted = has[FEATURE_GRADIENTS] && CHANCE(generator, 75) ? FLOATS : ALL_TYPES;
        generator->types |= TYPE_BIT(roll_type(&generator->dice, wanted));
    }
    if (has[FEATURE_ALIGNED])
        generator->types |= TYPE_BIT(roll_type(&generator->dice, HALVES | TYPE_BIT(AJ_I8)));
    uint32_t percent = (uint32_t)BETWEEN(generator, 20, 100);
    for (Op op = 0; op < OP_COUNT; op++)
        generator->ops[op] = CHANCE(generator, percent);
    bool is_tame = has[FEATURE_GRADIENTS] || has[FEATURE_TILES];
    generator->flavour = CHANCE(generator, is_tame ? 15 : 70) ? FLAVOUR_WILD
                         : CHANCE(generator, 35)              ? FLAVOUR_SMALL
                                                              : FLAVOUR_MODERATE;
}

Draft *generate_draft(Arena *arena, uint64_t seed) {
    Draft *draft = NEW(arena, Draft);
    Generator generator = {arena, {seed}, draft, .scope.repeats = 1};
    draft->arena = arena;
    draft->checks = CHANCE(&generator, 25) ? CHECKS_ON + CHANCE(&generator, 30) : CHECKS_OFF;
    draft->relaunches = CHANCE(&generator, 25) ? 1 + CHANCE(&generator, 30) : 0;
    choose_features(&generator);
    if (generator.has[FEATURE_FUNCTIONS])
        add_function(&generator);
    generator.budget = BETWEEN(&generator, 8, 60);
    fill_body(&generator, &draft->body, BETWEEN(&generator, 1, 3));
    return draft;
}
