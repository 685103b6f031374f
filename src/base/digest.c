// Words are read and written in the machine's order, which is little-endian on all our targets.

#include "base/digest.h"

#include <string.h>

#include "base/text.h"

enum { BLOCK_SIZE = 128, ROUNDS = 12 };

static const uint64_t initial[8] = {0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b,
                                    0xa54ff53a5f1d36f1, 0x510e527fade682d1, 0x9b05688c2b3e6c1f,
                                    0x1f83d9abfb41bd6b, 0x5be0cd19137e2179};

// The order in which each round takes a block's words, a hexadecimal digit for each.
static const uint64_t orders[10] = {0x0123456789abcdef, 0xea489fd61c02b753, 0xb8c052fdae367194,
                                    0x7931dcbe265a40f8, 0x905724afe1bc683d, 0x2c6a0b834d75fe19,
                                    0xc51fed4a0763928b, 0xdb7ec13950f4862a, 0x6fe9b308c2d714a5,
                                    0xa2847615fb9e3cd0};

static uint64_t rotate(uint64_t word, int bits) { return word >> bits | word << (64 - bits); }

// The first four steps of a round mix the columns of a 4x4 matrix, and the rest its diagonals.
static inline void mix(uint64_t *v, int step, uint64_t x, uint64_t y) {
    int column = step % 4, slant = step / 4;
    uint64_t *a = &v[column], *b = &v[4 + (column + slant) % 4];
    uint64_t *c = &v[8 + (column + 2 * slant) % 4], *d = &v[12 + (column + 3 * slant) % 4];
    *a += *b + x;
    *d = rotate(*d ^ *a, 32);
    *c += *d;
    *b = rotate(*b ^ *c, 24);
    *a += *b + y;
    *d = rotate(*d ^ *a, 16);
    *c += *d;
    *b = rotate(*b ^ *c, 63);
}

typedef struct Hasher {
    uint64_t state[8];
    uint64_t block[BLOCK_SIZE / sizeof(uint64_t)];
    size_t filled; // bytes of `block`, which waits until it is known whether it is the last
    uint64_t total;
} Hasher;

static void compress(Hasher *hasher, bool is_last) {
    uint64_t v[16];
    memcpy(v, hasher->state, sizeof hasher->state);
    memcpy(v + 8, initial, sizeof initial);
    v[12] ^= hasher->total;
    v[14] ^= is_last ? UINT64_MAX : 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        uint64_t order = orders[round % COUNT_OF(orders)];
#pragma GCC unroll 8
        for (int step = 0; step < 8; step++, order <<= 8)
            mix(v, step, hasher->block[order >> 60], hasher->block[order >> 56 & 15]);
    }
    for (int i = 0; i < 8; i++)
        hasher->state[i] ^= v[i] ^ v[i + 8];
    hasher->filled = 0;
}

static Hasher start(void) {
    Hasher hasher = {0};
    memcpy(hasher.state, initial, sizeof initial);
    hasher.state[0] ^= 0x01010000 | sizeof(Digest);
    return hasher;
}

static void add(Hasher *hasher, Bytes bytes) {
    for (size_t done = 0, size = 0; done < bytes.size; done += size) {
        if (hasher->filled == BLOCK_SIZE)
            compress(hasher, false);
        size = MIN(bytes.size - done, BLOCK_SIZE - hasher->filled);
        memcpy((char *)hasher->block + hasher->filled, (const char *)bytes.data + done, size);
        hasher->filled += size;
        hasher->total += size;
    }
}

static Digest finish(Hasher *hasher) {
    memset((char *)hasher->block + hasher->filled, 0, BLOCK_SIZE - hasher->filled);
    compress(hasher, true);
    Digest digest;
    memcpy(digest.bytes, hasher->state, sizeof digest.bytes);
    return digest;
}

Digest digest_bytes(Bytes bytes) {
    Hasher hasher = start();
    add(&hasher, bytes);
    return finish(&hasher);
}

Digest digest_parts(const Bytes *parts, size_t count) {
    Hasher hasher = start();
    for (size_t i = 0; i < count; i++) {
        add(&hasher, (Bytes){&parts[i].size, sizeof parts[i].size});
        add(&hasher, parts[i]);
    }
    return finish(&hasher);
}

Bytes string_bytes(const char *string) { return (Bytes){string, string ? strlen(string) : 0}; }

const char *spell_digest(Arena *arena, Digest digest) {
    Text text = {.arena = arena};
    for (size_t i = 0; i < sizeof digest.bytes; i++)
        text_format(&text, "%02x", digest.bytes[i]);
    return text.data;
}
