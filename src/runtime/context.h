// A context: its device, its options, and everything that it owns.

#pragma once

#include "device/device.h"
#include "front/front.h"
#include "runtime/profile.h"

typedef struct Storage Storage;
typedef struct Tape Tape;

// A member of a ring of objects that their context must free.
typedef struct Link {
    struct Link *previous, *next;
} Link;

void link_insert(Link *ring, Link *link);
void link_remove(Link *link);

enum { REMEMBERED_WARNINGS = 256 };

enum { MOST_STOCKED = 256 };

// Slabs that tapes' pools are done with. The host's memory costs more to get from the system than
// to copy into, and one tape is usually like the last. All zeros is an empty stock.
typedef struct Stock {
    Storage *slabs[MOST_STOCKED];
    uint32_t count;
    uint64_t size;
} Stock;

struct aj_context {
    Environment environment;
    Arena arena;     // the prelude and the list of devices
    Arena scratch;   // one compilation's; emptied after each
    Arena explained; // the last explanation
    Arena built;     // the last built module
    Prelude *prelude;
    DeviceList devices;

    Device *device;
    aj_device_info device_info;
    uint32_t threads;
    bool checks, debug;
    const char *required_tactic; // or NULL
    Defaults defaults;
    bool forward_mode;
    uint64_t seed, launches, random_launches, arrays_made;
    Cache cache;
    Profile profile;

    aj_message_handler *handler;
    void *user;
    uint64_t warnings[REMEMBERED_WARNINGS]; // hashes, so that each is given once
    uint32_t warning_count;
    bool warns_again; // the warning in hand is about one launch, not about the source

    Link arrays, modules, graphs, shares;
    Link recordings, current_recordings; // each is in one of the two
    size_t current_count;
    bool detaching;
    bool is_destroyed;                  // and waits for its last share
    Storage *hidden[ARRAY_PENDING + 1]; // for each role of array that tasks use as scratch
    Tape *tape;                         // while one records or runs backward
    Stock stock;
    uint64_t tape_budget;
    uint64_t tape_statistics[AJ_TAPE_LAUNCHES_REPEATED + 1];
};

static inline aj_status misuse(aj_context *context, const char *text) {
    return report(&context->environment, AJ_ERROR_USAGE, NULL, "%s", text);
}

// Closes the device of a destroyed context, and frees what is left, unless it has shares.
void retire_context(aj_context *context);

// Whether the name of a device or a target is `family`, up to any colon.
bool is_family(const char *name, const char *family);

// Opens the default device, unless one is open.
aj_status need_device(aj_context *context);

// Opens a device of this kind for a built module.
aj_status open_device_for_loading(aj_context *context, const char *kind);

// Comes before anything is compiled for the open device. Unwinds.
void settle_device(aj_context *context);

// The error boundary of an API call that may compile.
aj_status run_guarded(aj_context *context, void (*body)(void *), void *data);

// The context's memory for a hidden array, of at least `size` bytes. Growing it loses its
// contents. Unwinds.
Buffer hidden_buffer(aj_context *context, ArrayRole role, size_t size);
