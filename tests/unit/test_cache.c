// The hash, and the disk cache's bound. tests/test_cache.py has the rest, through the command.

#define _DEFAULT_SOURCE

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/os.h"
#include "device/cache.h"
#include "support.h"

// From Python's hashlib.blake2b(bytes(i % 251 for i in range(size)), digest_size=32).
ARENA_TEST(the_digest_is_blake2b) {
    static const struct {
        size_t size;
        const char *digits;
    } cases[] = {
        {0, "0e5751c026e543b2e8ab2eb06099daa1d1e5df47778f7787faab45cdf12fe3a8"},
        {3, "3d8c3d594928271f44aad7a04b177154806867bcf918e1549c0bc16f9da2b09b"},
        {128, "c3582f71ebb2be66fa5dd750f80baae97554f3b015663c8be377cfcb2488c1d1"},
        {129, "f7f3c46ba2564ff4c4c162da1f5b605f9f1c4aa6a20652a9f9a337c1a2f5b9c9"},
        {1000, "b372d0608f720c8c3dd41e9c8eecb10143b41abe520b616607e754bf79c08331"},
    };
    uint8_t message[1000];
    for (size_t i = 0; i < sizeof message; i++)
        message[i] = (uint8_t)(i % 251);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Digest digest = digest_bytes((Bytes){message, cases[i].size});
        Text digits = {.arena = arena};
        for (size_t k = 0; k < sizeof digest.bytes; k++)
            text_format(&digits, "%02x", digest.bytes[k]);
        assert_string_equal(digits.data, cases[i].digits);
    }
    Digest first = digest_parts(PARTS(string_bytes("ab"), string_bytes("c")));
    Digest second = digest_parts(PARTS(string_bytes("a"), string_bytes("bc")));
    assert_memory_not_equal(&first, &second, sizeof first);
}

enum { ENTRY_SIZE = 16 << 10, ENTRIES_THAT_FIT = 8 };

static bool any_name(const char *name) { return name != NULL; }

static bool has_entry(Cache *cache, Arena *arena, int number) {
    Bytes contents;
    return !cache_read(cache, arena, cache_key(PARTS({&number, sizeof number})), &contents);
}

// Moves every file a second into the past, since file times are coarser than this test's steps.
// Returns their total size.
static uint64_t let_time_pass(Arena *arena, const char *folder) {
    FileList files = files_list(arena, folder, any_name);
    uint64_t total = 0;
    for (uint32_t i = 0; i < files.count; i++) {
        struct timespec time = {.tv_sec = files.items[i].status.modified / 1000000000 - 1};
        const char *path = arena_format(arena, "%s/%s", folder, files.items[i].name);
        assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){time, time}, 0), 0);
        total += files.items[i].status.size;
    }
    return total;
}

ARENA_TEST(a_full_cache_loses_the_entries_used_longest_ago_and_no_other_files) {
    char folder[] = "/tmp/adjoin-cache-XXXXXX";
    assert_non_null(mkdtemp(folder));
    const char *others[] = {arena_format(arena, "%s/notes.adjoin", folder),
                            arena_format(arena, "%s/%064d", folder, 0),
                            arena_format(arena, "%s/%064d.adjoin.bak", folder, 0)};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        os_write_file(arena, others[i], "", 0);

    Cache cache = {.folder = folder, .limit = (uint64_t)ENTRIES_THAT_FIT * ENTRY_SIZE};
    Bytes contents = {arena_allocate(arena, ENTRY_SIZE, 1), ENTRY_SIZE - sizeof(Digest)};
    for (int number = 0; number < 30; number++) {
        cache_write(&cache, arena, cache_key(PARTS({&number, sizeof number})), contents);
        assert_true(has_entry(&cache, arena, 0));
        assert_true(let_time_pass(arena, folder) <= cache.limit);
    }
    for (int number = 1; number < 30; number++)
        if (number < 30 - ENTRIES_THAT_FIT || number >= 30 - ENTRIES_THAT_FIT / 2)
            assert_int_equal(has_entry(&cache, arena, number), number >= 30 - ENTRIES_THAT_FIT);

    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_int_equal(remove(others[i]), 0);
    FileList files = files_list(arena, folder, any_name);
    for (uint32_t i = 0; i < files.count; i++)
        files_remove(arena_format(arena, "%s/%s", folder, files.items[i].name));
    assert_int_equal(rmdir(folder), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_digest_is_blake2b),
        cmocka_unit_test(a_full_cache_loses_the_entries_used_longest_ago_and_no_other_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
