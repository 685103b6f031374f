// An entry is one file, named for its key: a checksum of the key and the contents, then the
// contents. It appears by a rename and never changes, so there are no locks, and whoever is killed
// leaves at most a draft. Reading an entry sets its time, which orders the evictions.

#include "device/cache.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/os.h"
#include "device/source_hash.h"

#define SUFFIX ".adjoin"
#define DEFAULT_LIMIT (UINT64_C(256) << 20)
#define ABANDONED_NANOSECONDS INT64_C(600000000000) // the age of a draft whose writer is gone

enum {
    KEY_DIGITS = 2 * sizeof(Digest),
    NAME_LENGTH = KEY_DIGITS + sizeof SUFFIX - 1,
    DISK_BLOCK = 4096,
};

// The XDG Base Directory Specification says to ignore a relative path.
static const char *users_folder(Arena *arena) {
    const char *caches = os_variable("XDG_CACHE_HOME"), *home = os_variable("HOME");
    if (caches && *caches == '/')
        return arena_format(arena, "%s/adjoin", caches);
    return home ? arena_format(arena, "%s/.cache/adjoin", home) : NULL;
}

void cache_configure(Cache *cache, Arena *arena, const char *folder, uint64_t limit) {
    const char *named = os_variable("ADJOIN_CACHE");
    if (named)
        folder = strcmp(named, "off") == 0 ? NULL : named;
    else if (!folder || !*folder)
        folder = users_folder(arena);
    *cache = (Cache){.folder = folder ? files_absolute_path(arena, folder) : NULL,
                     .limit = limit ? limit : DEFAULT_LIMIT};
}

Digest cache_key(const Bytes *parts, size_t count) {
    Digest digest = digest_parts(parts, count);
    return digest_parts(PARTS(string_bytes(SOURCE_HASH), {&digest, sizeof digest}));
}

static const char *entry_path(const Cache *cache, Arena *arena, Digest key) {
    return arena_format(arena, "%s/%s" SUFFIX, cache->folder, spell_digest(arena, key));
}

static Digest checksum(Digest key, Bytes contents) {
    return digest_parts(PARTS({&key, sizeof key}, contents));
}

const char *cache_read(Cache *cache, Arena *arena, Digest key, Bytes *contents) {
    static const char damaged[] = "the entry was damaged";
    if (!cache_is_on(cache))
        return "no folder is set, or ADJOIN_CACHE is 'off'";
    Bytes file = {0};
    int error = files_read_trusted(arena, entry_path(cache, arena, key),
                                   MAX(cache->limit, DEFAULT_LIMIT), &file);
    if (error == ENOENT)
        return "there was no entry for this code, processor, libLLVM and build";
    if (error == EPERM)
        return "the entry was not a file that only this user can write";
    if (error && error != EFBIG)
        return "the entry could not be read";
    if (file.size < sizeof(Digest))
        return damaged;
    *contents = (Bytes){(const char *)file.data + sizeof(Digest), file.size - sizeof(Digest)};
    Digest sum = checksum(key, *contents);
    return memcmp(&sum, file.data, sizeof sum) == 0 ? NULL : damaged;
}

// ---- Writing

// An entry or a draft. The folder may hold other people's files too.
static bool is_ours(const char *name) {
    if (strspn(name, "0123456789abcdef") != KEY_DIGITS ||
        strncmp(name + KEY_DIGITS, SUFFIX, strlen(SUFFIX)) != 0)
        return false;
    const char *rest = name + NAME_LENGTH;
    return !*rest || (*rest == '.' && strlen(rest + 1) == FILES_RANDOM_LETTERS);
}

static int newest_first(const void *first, const void *second) {
    int64_t a = ((const ListedFile *)first)->status.modified;
    int64_t b = ((const ListedFile *)second)->status.modified;
    return (a < b) - (a > b);
}

// Removes abandoned drafts, and makes room for `wanted` bytes. A folder that is full loses a
// quarter, so that it is seldom measured.
static void sweep(Cache *cache, Arena *arena, uint64_t wanted) {
    FileList files = files_list(arena, cache->folder, is_ours);
    uint64_t total = 0, kept = 0, most = cache->limit - wanted;
    for (uint32_t i = 0; i < files.count; i++)
        total += files.items[i].status.footprint;
    if (total > most) {
        most -= most / 4;
        qsort(files.items, files.count, sizeof(ListedFile), newest_first);
    }
    int64_t abandoned = files_now() - ABANDONED_NANOSECONDS;
    bool is_full = false;
    for (uint32_t i = 0; i < files.count; i++) {
        const ListedFile *file = &files.items[i];
        bool is_draft = file->name[NAME_LENGTH] != '\0';
        is_full = is_full || kept + file->status.footprint > most;
        if (is_draft ? file->status.modified < abandoned : is_full)
            files_remove(arena_format(arena, "%s/%s", cache->folder, file->name));
        else if (!is_full)
            kept += file->status.footprint;
    }
    // Other processes write too, so each takes only a share of the room before it looks again.
    cache->room = MIN(cache->limit - kept, MAX(cache->limit / 8, wanted));
}

void cache_write(Cache *cache, Arena *arena, Digest key, Bytes contents) {
    uint64_t size = (sizeof(Digest) + contents.size + DISK_BLOCK - 1) / DISK_BLOCK * DISK_BLOCK;
    if (!cache_is_on(cache) || size > cache->limit)
        return;
    if (size > cache->room)
        sweep(cache, arena, size);
    cache->room -= size;
    Digest sum = checksum(key, contents);
    int error = files_make_folder(arena, cache->folder);
    if (!error)
        error = files_publish(arena, entry_path(cache, arena, key),
                              PARTS({&sum, sizeof sum}, contents), FILES_PRIVATE);
    if (!error || cache->has_warned)
        return;
    cache->has_warned = true;
    warn(arena->environment, NULL,
         "compiled kernels cannot be kept in '%s': %s; set ADJOIN_CACHE to another folder, or to "
         "'off'",
         cache->folder, files_describe_error(arena, error));
}

void cache_set_outcome(Cache *cache, const char *miss) {
    if (cache)
        cache->outcome = (Note){.choice = !cache->folder ? "off"
                                          : miss         ? "miss"
                                                         : "hit",
                                .reason = miss};
}
