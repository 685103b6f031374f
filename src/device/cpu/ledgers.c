#include "device/cpu/ledgers.h"

#include <stdatomic.h>
#include <string.h>

#include "base/os.h"

#define PAGE_SECONDS                                                                               \
    400e-9 // of a launch, for each page that it may open; one costs a quarter of that

enum {
    PAGE_SIZE = 1 << LEDGER_PAGE_BITS,
    PAGE_ROOM = PAGE_SIZE + LEDGER_OVERHANG,
    LEAST_PAGES = 16,
    MOST_PAGES = 16384,
    SHARED_FROM = 64, // pages, which take long enough to close on several threads
};

typedef struct Entry {
    Ledger *ledger;
    uint64_t page;
} Entry;

// What one worker has. Its entries and its pages follow it in memory.
struct Book {
    Ledger *list[MOST_LEDGERS], ledgers[MOST_LEDGERS];
    Entry *entries;
    char *pages;
    uint32_t count, capacity;
};

static Book *book_of(const Ledgers *ledgers, uint32_t worker) {
    return (Book *)(ledgers->books.memory + worker * ledgers->book_size);
}

Ledger *const *ledgers_of(const Ledgers *ledgers, uint32_t worker) {
    static Ledger *const none[MOST_LEDGERS] = {0};
    return ledgers->workers ? book_of(ledgers, worker)->list : none;
}

// Eight bytes of what adds nothing. For floats that is negative zero.
static uint64_t blank_word(Type type) {
    return type == AJ_F32 ? 0x8000000080000000 : type == AJ_F64 ? 0x8000000000000000 : 0;
}

static char *open_page(Ledger *ledger, uint64_t page) {
    Book *book = ledger->book;
    if (page == ledger->count || book->count == book->capacity)
        return NULL;
    uint64_t *words = (uint64_t *)(book->pages + (size_t)book->count * PAGE_ROOM);
    uint64_t blank = blank_word(ledger->type);
    for (size_t i = 0; i < PAGE_ROOM / sizeof blank; i++)
        words[i] = blank;
    book->entries[book->count] = (Entry){ledger, page};
    // A fork may stop this thread anywhere, and the child closes the book.
    atomic_signal_fence(memory_order_release);
    book->count++;
    atomic_signal_fence(memory_order_release);
    return ledger->pages[page] = (char *)words;
}

// ---- Opening

// The contents are lost, or zero if they were. The launch can do without, so it gets no error.
static bool reserve(Reserve *held, size_t wanted) {
    if (wanted <= held->size)
        return true;
    Environment quiet = {0};
    void *larger = os_allocate(&quiet, 2 * wanted);
    environment_release(&quiet);
    if (!larger)
        return false;
    os_release(held->memory, held->size);
    *held = (Reserve){larger, 2 * wanted};
    return true;
}

// Pages are those of the address space, so arrays that overlap have the same ones.
static Ledger describe(const Task *task, const Launch *launch, uint32_t buffer) {
    const Memory *memory = launch->buffers[buffer].memory;
    ByteRange range = launch_reach(launch, buffer);
    uint64_t first = ((uintptr_t)memory->host + range.begin) >> LEDGER_PAGE_BITS;
    uint64_t end = ((uintptr_t)memory->host + range.end + PAGE_SIZE - 1) >> LEDGER_PAGE_BITS;
    return (Ledger){.first = first,
                    .count = end - first,
                    .open = open_page,
                    .type = ir_type(task->body, task->buffers.items[buffer])};
}

void ledgers_open(Ledgers *ledgers, const Task *task, uint64_t summed, const Launch *launch,
                  uint32_t workers, double seconds) {
    Ledger models[MOST_LEDGERS];
    size_t pages = 0;
    for (uint64_t rest = summed; rest; rest &= rest - 1) {
        uint32_t buffer = (uint32_t)__builtin_ctzll(rest);
        models[buffer] = describe(task, launch, buffer);
        pages += models[buffer].count + 1;
    }
    size_t table_size = round_up(pages * sizeof(char *), CACHE_LINE);
    size_t capacity = MIN(pages, (size_t)MIN(MAX(seconds / PAGE_SECONDS, LEAST_PAGES), MOST_PAGES));
    size_t head = round_up(sizeof(Book) + capacity * sizeof(Entry), CACHE_LINE);
    ledgers->book_size = head + capacity * PAGE_ROOM;
    if (!reserve(&ledgers->books, workers * ledgers->book_size) ||
        !reserve(&ledgers->tables, workers * table_size))
        return;
    ledgers->workers = workers;
    ledgers->are_scant = 2 * capacity < pages;
    for (uint32_t worker = 0; worker < workers; worker++) {
        Book *book = book_of(ledgers, worker);
        book->entries = (Entry *)(book + 1);
        book->pages = (char *)book + head;
        book->count = 0;
        book->capacity = (uint32_t)capacity;
        char **table = (char **)(ledgers->tables.memory + worker * table_size);
        for (uint64_t rest = summed; rest; rest &= rest - 1) {
            Ledger *ledger = &book->ledgers[__builtin_ctzll(rest)];
            *ledger = models[__builtin_ctzll(rest)];
            book->list[__builtin_ctzll(rest)] = ledger;
            ledger->book = book;
            ledger->pages = table;
            table += ledger->count + 1;
        }
    }
}

// ---- Closing

// Only the cells that were added to are touched: the rest of the page may be anybody's.
#define ADD_PAGE(Number, Pattern)                                                                  \
    for (size_t at = 0; at < size; at += sizeof(Number)) {                                         \
        Pattern pattern;                                                                           \
        Number term, sum;                                                                          \
        memcpy(&pattern, page + at, sizeof pattern);                                               \
        if (pattern == (Pattern)blank)                                                             \
            continue;                                                                              \
        memcpy(&term, page + at, sizeof term);                                                     \
        memcpy(&sum, target + at, sizeof sum);                                                     \
        sum += term;                                                                               \
        memcpy(target + at, &sum, sizeof sum);                                                     \
    }

static void add_page(Type type, uint64_t number, const char *page, size_t size) {
    char *target = (char *)(uintptr_t)(number << LEDGER_PAGE_BITS);
    uint64_t blank = blank_word(type);
    if (type == AJ_F32) {
        ADD_PAGE(float, uint32_t)
    } else if (type == AJ_F64) {
        ADD_PAGE(double, uint64_t)
    } else if (type_size(type) == sizeof(uint32_t)) {
        ADD_PAGE(uint32_t, uint32_t)
    } else {
        ADD_PAGE(uint64_t, uint64_t)
    }
}

// A share is the pages whose numbers leave one remainder, so no two threads meet on a cell.
static void close_shares(void *data, uint32_t worker, uint64_t first, uint64_t count) {
    const Ledgers *ledgers = data;
    (void)worker;
    for (uint32_t owner = 0; owner < ledgers->workers; owner++) {
        const Book *book = book_of(ledgers, owner);
        for (size_t i = 0; i < book->count; i++) {
            Ledger *ledger = book->entries[i].ledger;
            uint64_t number = ledger->first + book->entries[i].page;
            const char *page = book->pages + i * PAGE_ROOM;
            if ((uint32_t)number % ledgers->workers - first < count) {
                add_page(ledger->type, number, page, PAGE_SIZE);
                ledger->pages[book->entries[i].page] = NULL;
            }
            if ((uint32_t)(number + 1) % ledgers->workers - first < count)
                add_page(ledger->type, number + 1, page + PAGE_SIZE, LEDGER_OVERHANG);
        }
    }
}

bool ledgers_close(Ledgers *ledgers, ThreadPool *pool) {
    uint64_t pages = 0;
    bool is_full = false;
    for (uint32_t worker = 0; worker < ledgers->workers; worker++) {
        pages += book_of(ledgers, worker)->count;
        is_full |= book_of(ledgers, worker)->count == book_of(ledgers, worker)->capacity;
    }
    if (pages < SHARED_FROM)
        close_shares(ledgers, 0, 0, ledgers->workers);
    else
        pool_run(pool, &(Job){.function = close_shares,
                              .data = ledgers,
                              .count = ledgers->workers,
                              .block = 1,
                              .workers = ledgers->workers});
    ledgers->workers = 0;
    return !is_full || !ledgers->are_scant;
}

void ledgers_release(Ledgers *ledgers) {
    os_release(ledgers->books.memory, ledgers->books.size);
    os_release(ledgers->tables.memory, ledgers->tables.size);
    *ledgers = (Ledgers){0};
}
