// Stands in for libFuzzer in an ordinary build: `fuzz_NAME RUNS WORDS SEED_FILE...`.
//
// It runs each seed, and then RUNS mutants, which are the same each time. WORDS is a file of lines
// to insert. An input that ends the process is left in the file `input`, in the current folder.
// `fuzz_NAME FILE` runs that file alone, as libFuzzer does, and writes nothing.

#define _DEFAULT_SOURCE

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "entry.h"

enum { LARGEST_INPUT = 1 << 16, LONGEST_PIECE = 64 };

typedef struct Input {
    size_t size;
    uint8_t bytes[LARGEST_INPUT];
} Input;

static size_t below(size_t limit) {
    static uint64_t state;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return limit ? (state >> 33) % limit : 0;
}

static void read_input(const char *path, Input *input) {
    FILE *file = fopen(path, "rb");
    CHECK(file, path);
    input->size = fread(input->bytes, 1, LARGEST_INPUT, file);
    (void)fclose(file);
}

static void replace(Input *input, size_t at, size_t removed, const uint8_t *piece, size_t size) {
    if (at + removed > input->size || input->size - removed + size > LARGEST_INPUT)
        return;
    memmove(input->bytes + at + size, input->bytes + at + removed, input->size - at - removed);
    memcpy(input->bytes + at, piece, size);
    input->size += size - removed;
}

// The piece around a random place that lies between two separators.
static size_t pick_piece(const Input *input, uint8_t separator, size_t *size) {
    size_t start = below(input->size), end = start;
    while (start && input->bytes[start - 1] != separator)
        start--;
    while (end < input->size && input->bytes[end] != separator)
        end++;
    *size = end - start;
    return start;
}

static void mutate(Input *input, const Input *words, const Input *other) {
    size_t kind = below(6), removed = 0, size = 0;
    uint8_t byte = (uint8_t)below(256);
    if (kind == 0) {
        replace(input, below(input->size), below(2), &byte, 1);
    } else if (kind == 1) {
        replace(input, below(input->size), 1 + below(below(LONGEST_PIECE)), &byte, 0);
    } else if (kind == 2) {
        size_t start = pick_piece(words, '\n', &size);
        replace(input, below(input->size), below(2) * size, words->bytes + start, size);
    } else {
        uint8_t separator = kind == 3 ? '\n' : ' ';
        size_t at = pick_piece(input, separator, &removed);
        size_t start = pick_piece(other, separator, &size);
        replace(input, at, removed, other->bytes + start, size);
    }
}

// The copy ends where the input does, so that a sanitizer sees a read past it.
static void run(const Input *input) {
    uint8_t *copy = malloc(input->size + !input->size);
    CHECK(copy, "");
    LLVMFuzzerTestOneInput(memcpy(copy, input->bytes, input->size), input->size);
    free(copy);
}

int main(int count, char **arguments) {
    static Input words, input, other;
    if (count == 2) {
        read_input(arguments[1], &input);
        run(&input);
        printf("%s: no finding\n", arguments[1]);
        return 0;
    }
    CHECK(count > 3, "usage: fuzz_NAME FILE, or fuzz_NAME RUNS WORDS SEED_FILE...");
    size_t runs = strtoul(arguments[1], NULL, 10), seed_count = (size_t)count - 3;
    char **seeds = arguments + 3;
    int record = open("input", O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
    read_input(arguments[2], &words);
    for (size_t i = 0; i < seed_count + runs; i++) {
        bool is_mutant = i >= seed_count;
        size_t seed = is_mutant ? below(seed_count) : i;
        read_input(seeds[seed], &input);
        read_input(seeds[below(2) ? seed : below(seed_count)], &other);
        for (size_t left = is_mutant ? 1 + below(2) : 0; left > 0; left--)
            mutate(&input, &words, &other);
        ssize_t size = (ssize_t)input.size;
        CHECK(pwrite(record, input.bytes, input.size, 0) == size && !ftruncate(record, size), "");
        run(&input);
    }
    printf("%zu inputs\n", seed_count + runs);
    return remove("input");
}
