// Keeps libLLVM and the drivers, whose state belongs to the whole process, safe from forks and
// from being started on two threads at once.
//
// A fork copies only the thread that calls it. A lock that another thread held inside LLVM or the
// dynamic linker would never be released in the child, so a fork waits for such threads to come
// out. A driver has threads of its own, and is lost to the child whenever the fork comes.

#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

// One more in a child than in its parent, and never zero. Unlike a process's id, it is not reused.
uint32_t process_generation(void);

typedef enum ForeignWork {
    FOREIGN_COMPILING, // any number of threads at once
    FOREIGN_STARTING,  // one at a time, since a driver may start the very libLLVM that we do
} ForeignWork;

// Bracket work that no fork may cut short. Pairs nest, and nothing may unwind across one.
void foreign_begin(ForeignWork work);
void foreign_end(ForeignWork work);

// Whether this process came from a fork that tired of waiting. It may then use no foreign code.
bool foreign_is_torn(void);
enum { FORK_PATIENCE_SECONDS = 20 };

// The generation that started a driver, or zero.
typedef _Atomic uint32_t DriverOwner;

// Comes before a driver's first call. False if the driver was started before a fork.
bool foreign_claim_driver(DriverOwner *owner);

#define SPAWN_ADVICE                                                                               \
    "start processes with multiprocessing's method 'spawn', or in C with posix_spawn"
#define FORKED_DRIVER                                                                              \
    "this process was forked after the driver started, and a GPU cannot be used across a "         \
    "fork; " SPAWN_ADVICE
#define TORN_BY_FORK "this process was forked during a long compilation; " SPAWN_ADVICE
