#include "tally.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "generate/generate.h"

void tally_add(Tally *tally, Heading heading, const char *format, ...) {
    if (!tally)
        return;
    Counter wanted = {.heading = heading};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(wanted.name, sizeof wanted.name, format, arguments);
    va_end(arguments);
    uint32_t i = 0;
    while (i < tally->counter_count && (tally->counters[i].heading != heading ||
                                        strcmp(tally->counters[i].name, wanted.name) != 0))
        i++;
    if (i == MOST_COUNTERS)
        return;
    if (i == tally->counter_count)
        tally->counters[tally->counter_count++] = wanted;
    tally->counters[i].count++;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const Counter *)a)->name, ((const Counter *)b)->name);
}

static void print_pairs(const char *heading, const Types *pairs) {
    bool is_empty = true;
    printf("\n%s:", heading);
    for (Op op = 0; op < OP_COUNT; op++) {
        if (pairs[op])
            printf("\n  %s:", op_table[op].name);
        for (Type type = 0; type < (Type)TYPE_COUNT; type++)
            if (type_in(type, pairs[op]))
                printf(" %s", type_name(type));
        is_empty &= !pairs[op];
    }
    puts(is_empty ? " none" : "");
}

static void print_gaps(const Tally *tally) {
    Types missed[OP_COUNT] = {0}, unspelled[OP_COUNT] = {0};
    for (Op op = 0; op < OP_COUNT; op++) {
        Types spelled = types_in_source(op);
        missed[op] = spelled & ~tally->reached[op];
        unspelled[op] = spelled ? op_table[op].types & ~spelled & ~tally->reached[op] : 0;
    }
    print_pairs("Pairs of op and type that were never reached", missed);
    print_pairs("Pairs that no source can ask for", unspelled);
    printf("\nOps that only the compiler makes, and that no device was given:");
    for (Op op = 0, listed = 0; op < OP_COUNT; op++)
        if (!types_in_source(op) && !tally->made[op] && !tally->reached[op])
            printf("%s%s", listed++ % 8 ? " " : "\n  ", op_table[op].name);
    puts("");
}

void print_tally(Tally *tally, bool lists_gaps) {
    static const char *const headings[HEADING_COUNT] = {
        "Sides that ran", "Paths that the compiler took, by the sides that took them",
        "Sides that were refused", "Programs that were set aside"};
    qsort(tally->counters, tally->counter_count, sizeof(Counter), by_name);
    for (Heading heading = 0; heading < HEADING_COUNT; heading++) {
        bool is_begun = false;
        for (uint32_t i = 0; i < tally->counter_count; i++) {
            const Counter *counter = &tally->counters[i];
            if (counter->heading != heading)
                continue;
            if (!is_begun)
                printf("\n%s:\n", headings[heading]);
            is_begun = true;
            printf("%9" PRIu64 "  %s\n", counter->count, counter->name);
        }
    }
    if (lists_gaps)
        print_gaps(tally);
    printf("\n%" PRIu64 " values and derivatives were compared, and for %" PRIu64
           " more any result would do.\n",
           tally->compared, tally->unknown);
}
