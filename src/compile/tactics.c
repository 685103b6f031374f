#include "compile/tactics.h"

#include <string.h>

#include "base/source.h"

// A product's declines come before its choice.
Products list_products(Arena *arena, const Notes *notes) {
    Products products = {0};
    ProductNotes next = {0};
    for (uint32_t i = 0; i < notes->notes.count; i++) {
        Note note = notes->notes.items[i];
        if (!strcmp(note.topic, "declined"))
            PUSH(arena, &next.declined, note);
        if (strcmp(note.topic, "matmul") != 0)
            continue;
        next.taken = note;
        PUSH(arena, &products, next);
        next = (ProductNotes){0};
    }
    return products;
}

void require_tactic(Arena *arena, const Notes *notes, const char *name) {
    Products products = list_products(arena, notes);
    for (uint32_t i = 0; i < products.count; i++) {
        const ProductNotes *product = &products.items[i];
        if (!strcmp(product->taken.choice, name))
            continue;
        const char *reason = "it is not a tactic of this device";
        for (uint32_t k = 0; k < product->declined.count; k++)
            if (!strcmp(product->declined.items[k].choice, name))
                reason = product->declined.items[k].reason;
        fail(arena->environment, AJ_ERROR_COMPILE, product->taken.location,
             "the tactic '%s' is required, but this product would run on '%s': %s", name,
             product->taken.choice, reason);
    }
}
