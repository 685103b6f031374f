// Where several workers only add to an array, each adds to pages of its own, with no atomic. Those
// are added to the array at the end. A worker that can have no more pages uses atomics.

#pragma once

#include "tables.h"

enum { AJD_PAGE_SIZE = 1 << AJD_PAGE_BITS, AJD_PAGE_WORDS = (AJD_PAGE_SIZE + AJD_OVERHANG) / 8 };

typedef struct ajd_page {
    uint64_t words[AJD_PAGE_WORDS];
    struct ajd_page *next;
    uint64_t number;
    uint32_t sum;
} ajd_page;

// What one worker has.
typedef struct ajd_book {
    ajd_page *pages;
    uint64_t count, capacity;
    ajd_ledger *list[AJD_MOST_LEDGERS], ledgers[AJD_MOST_LEDGERS];
} ajd_book;

// Eight bytes of what adds nothing. For floats that is negative zero.
static inline uint64_t ajd_blank(uint32_t sum) {
    return sum == AJD_SUM_F32 ? 0x8000000080000000 : sum == AJD_SUM_F64 ? 0x8000000000000000 : 0;
}

static inline char *ajd_open_page(ajd_ledger *ledger, uint64_t index) {
    ajd_book *book = ledger->book;
    if (index == ledger->count || book->count == book->capacity)
        return NULL;
    ajd_page *page = (ajd_page *)malloc(sizeof *page);
    if (!page) {
        book->capacity = book->count;
        return NULL;
    }
    page->words[0] = ajd_blank(ledger->sum);
    for (size_t done = 1; done < AJD_PAGE_WORDS; done *= 2)
        memcpy(page->words + done, page->words, 8 * ajd_min(done, AJD_PAGE_WORDS - done));
    page->next = book->pages;
    page->number = ledger->first + index;
    page->sum = ledger->sum;
    book->pages = page;
    book->count++;
    return ledger->pages[index] = (char *)page->words;
}

static inline void ajd_open_book(ajd_book *book, const ajd_run *run, const ajd_code *code,
                                 uint64_t capacity) {
    book->pages = NULL;
    book->count = 0;
    book->capacity = capacity;
    for (uint32_t i = 0; i < ajd_min(code->operands.count, AJD_MOST_LEDGERS); i++) {
        ajd_operand operand = run->kernel->operands[code->operands.first + i];
        book->list[i] = NULL;
        if (!operand.sum || !capacity)
            continue;
        const ajd_buffer *buffer = &run->buffers[operand.buffer];
        uint64_t first = (uintptr_t)buffer->data / AJD_PAGE_SIZE;
        uint64_t end = ajd_divide_up((uintptr_t)buffer->data + buffer->size, AJD_PAGE_SIZE);
        char **pages = (char **)calloc(end - first + 1, sizeof(char *));
        ajd_ledger ledger = {pages, first, end - first, ajd_open_page, book, operand.sum};
        book->ledgers[i] = ledger;
        book->list[i] = pages ? &book->ledgers[i] : NULL;
    }
}

// Only the cells that were added to are touched: the rest of the page may be anybody's.
#define AJD_ADD_CELLS(Number, Pattern)                                                             \
    for (size_t at = 0; at < size; at += sizeof(Number)) {                                         \
        Pattern bits;                                                                              \
        Number numbers[2];                                                                         \
        memcpy(&bits, terms + at, sizeof bits);                                                    \
        if (bits == (Pattern)blank)                                                                \
            continue;                                                                              \
        memcpy(&numbers[0], (char *)(address + at), sizeof bits);                                  \
        memcpy(&numbers[1], &bits, sizeof bits);                                                   \
        numbers[0] += numbers[1];                                                                  \
        memcpy((char *)(address + at), numbers, sizeof bits);                                      \
    }

static inline void ajd_add_cells(const ajd_page *page, size_t start, size_t size) {
    const char *terms = (const char *)page->words + start;
    uintptr_t address = page->number * AJD_PAGE_SIZE + start;
    uint64_t blank = ajd_blank(page->sum);
    if (page->sum == AJD_SUM_F32)
        AJD_ADD_CELLS(float, uint32_t)
    if (page->sum == AJD_SUM_F64)
        AJD_ADD_CELLS(double, uint64_t)
    if (page->sum == AJD_SUM_32)
        AJD_ADD_CELLS(uint32_t, uint32_t)
    if (page->sum == AJD_SUM_64)
        AJD_ADD_CELLS(uint64_t, uint64_t)
}

// A share is the pages whose numbers leave one remainder, so no two threads meet on a cell.
static inline void ajd_add_share(const ajd_book *book, uint64_t share, uint64_t shares) {
    for (const ajd_page *page = book->pages; page; page = page->next) {
        if (page->number % shares == share)
            ajd_add_cells(page, 0, AJD_PAGE_SIZE);
        if ((page->number + 1) % shares == share)
            ajd_add_cells(page, AJD_PAGE_SIZE, AJD_OVERHANG);
    }
}

static inline void ajd_release_book(ajd_book *book, const ajd_code *code) {
    while (book->pages) {
        ajd_page *page = book->pages;
        book->pages = page->next;
        free(page);
    }
    for (uint32_t i = 0; i < ajd_min(code->operands.count, AJD_MOST_LEDGERS); i++)
        if (book->list[i])
            free(book->list[i]->pages);
}
