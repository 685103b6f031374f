// A hash whose collisions need not be thought of: BLAKE2b with 256 bits of output (RFC 7693).

#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/arena.h"

typedef struct Digest {
    uint8_t bytes[32];
} Digest;

typedef struct Bytes {
    const void *data;
    size_t size;
} Bytes;

Digest digest_bytes(Bytes bytes);

// Of a list of parts. Where one ends and the next begins is part of what is hashed.
Digest digest_parts(const Bytes *parts, size_t count);

// A list of parts, as a pointer and a count.
#define PARTS(...) (const Bytes[]){__VA_ARGS__}, COUNT_OF(((const Bytes[]){__VA_ARGS__}))

// A string without its terminator. NULL gives no bytes.
Bytes string_bytes(const char *string);

// In hexadecimal. Unwinds.
const char *spell_digest(Arena *arena, Digest digest);
