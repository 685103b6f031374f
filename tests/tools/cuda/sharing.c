// Shared memory, barriers, mbarriers and fences, after chapter 8 of the PTX ISA.
//
// Races are found by vector clocks, so it does not matter in which order the warps happen to run.
// An *agent* is a warp, whose clock ticks whenever it tells others of its work, or an mbarrier,
// whose clock is its phase and which is the author of what the copy engine delivers to it. The
// lanes of a warp count as one.

#include <string.h>

#include "grid.h"

enum { MOST_MBARRIERS = 64, AGENTS = MOST_WARPS + MOST_MBARRIERS, BARRIERS = 16 };

// For each agent, the last tick that is known to be over; and for each warp, the last whose writes
// are known to have passed a proxy fence.
typedef struct Knowledge {
    uint32_t ticks[AGENTS], fenced[MOST_WARPS];
} Knowledge;

typedef struct LastWrite {
    uint32_t tick; // zero if there was none
    uint8_t agent;
    bool is_atomic;
} LastWrite;

typedef struct LastRead {
    uint32_t tick;
    uint16_t bytes; // of the granule
    bool is_in_flight;
} LastRead;

typedef struct Barrier {
    uint32_t arrived, released; // sets of warps
    Knowledge gathered;
} Barrier;

typedef struct Mbarrier {
    uint32_t offset, expected, pending, phase;
    int64_t bytes;
    Knowledge gathered, completed;
} Mbarrier;

typedef struct Sharing {
    char *bytes;
    LastWrite *writes; // for each byte
    LastRead *reads;   // for each granule and warp
    uint32_t last_fence[MOST_WARPS];
    int64_t spare_registers; // for each lane of a warp
    uint32_t mbarrier_count;
    Knowledge known[MOST_WARPS];
    Barrier barriers[BARRIERS];
    Mbarrier mbarriers[MOST_MBARRIERS];
} Sharing;

void start_sharing(Grid *grid) {
    size_t size = grid->dynamic_size + (grid->entry->sizes[SHARED] + 15) / GRANULE * GRANULE;
    size_t reads = size / GRANULE * grid->warp_count;
    size_t total = sizeof(Sharing) + size * (1 + sizeof(LastWrite)) + reads * sizeof(LastRead);
    if (!size)
        total = sizeof(Sharing) - sizeof(grid->sharing->mbarriers);
    Sharing *sharing = grid->sharing =
        grid->sharing ? memset(grid->sharing, 0, total) : allocate(1, total + sizeof(Sharing));
    sharing->writes = (LastWrite *)(sharing + 1);
    sharing->reads = (LastRead *)(sharing->writes + size);
    sharing->bytes = (char *)(sharing->reads + reads);
    for (uint32_t warp = 0; warp < grid->warp_count; warp++)
        sharing->known[warp].ticks[warp] = 1;
}

static uint32_t this_warp(const Grid *grid) { return (uint32_t)(grid->warp - grid->warps); }

static void learn(Knowledge *mine, const Knowledge *theirs) {
    for (int i = 0; i < AGENTS; i++)
        mine->ticks[i] = theirs->ticks[i] > mine->ticks[i] ? theirs->ticks[i] : mine->ticks[i];
    for (int i = 0; i < MOST_WARPS; i++)
        mine->fenced[i] = theirs->fenced[i] > mine->fenced[i] ? theirs->fenced[i] : mine->fenced[i];
}

static void tell(Grid *grid, Knowledge *others) {
    uint32_t warp = this_warp(grid);
    learn(others, &grid->sharing->known[warp]);
    grid->sharing->known[warp].ticks[warp]++;
}

// ---- Accesses

static void check_writes(Grid *grid, uint32_t lane, Stretch stretch, Touch touch) {
    const Knowledge *known = &grid->sharing->known[this_warp(grid)];
    for (uint32_t at = stretch.offset; at < stretch.offset + stretch.size; at++) {
        LastWrite write = grid->sharing->writes[at];
        if (!write.tick && (touch == READS || touch == STARTS_READING))
            fault(grid, lane, "shared memory holds nothing", at);
        if (write.tick > known->ticks[write.agent] && !(write.is_atomic && touch == UPDATES))
            fault(grid, lane,
                  write.tick == IN_FLIGHT || write.agent >= MOST_WARPS
                      ? "a race: a copy to shared memory may be in flight"
                      : "a race with another warp's write to shared memory",
                  at);
        if (touch == STARTS_READING && write.agent < MOST_WARPS &&
            write.tick > known->fenced[write.agent])
            fault(grid, lane, "a write to shared memory has passed no proxy fence", at);
    }
}

char *touch_shared(Grid *grid, uint32_t lane, Stretch stretch, Touch touch) {
    Sharing *sharing = grid->sharing;
    uint32_t warp = this_warp(grid);
    const uint32_t *ticks = sharing->known[warp].ticks;
    LastRead *reads = &sharing->reads[(size_t)stretch.offset / GRANULE * grid->warp_count];
    uint16_t bytes = (uint16_t)(((1U << stretch.size) - 1) << stretch.offset % GRANULE);
    check_writes(grid, lane, stretch, touch);
    if (touch == READS || touch == STARTS_READING) {
        reads[warp].bytes = bytes | (reads[warp].tick == ticks[warp] ? reads[warp].bytes : 0);
        reads[warp].tick = ticks[warp];
        reads[warp].is_in_flight |= touch == STARTS_READING;
        return sharing->bytes + stretch.offset;
    }
    for (uint32_t other = 0; other < grid->warp_count; other++)
        if (reads[other].is_in_flight ||
            (reads[other].bytes & bytes && reads[other].tick > ticks[other]))
            fault(grid, lane, "a race: shared memory may still be read", stretch.offset);
    LastWrite write = {touch == STARTS_WRITING ? IN_FLIGHT : ticks[warp], (uint8_t)warp,
                       touch == UPDATES};
    for (uint32_t i = 0; i < stretch.size; i++)
        sharing->writes[stretch.offset + i] = write;
    return sharing->bytes + stretch.offset;
}

void set_in_flight(Grid *grid, uint32_t offset, bool writes, bool is_in_flight) {
    Sharing *sharing = grid->sharing;
    uint32_t warp = this_warp(grid);
    uint32_t tick = sharing->known[warp].ticks[warp];
    for (uint32_t i = 0; writes && i < GRANULE; i++)
        sharing->writes[offset + i].tick = is_in_flight ? IN_FLIGHT : tick;
    if (!writes)
        sharing->reads[offset / GRANULE * grid->warp_count + warp] =
            (LastRead){tick, UINT16_MAX, is_in_flight};
}

// ---- Mbarriers

static Stretch mbarrier_bytes(Grid *grid, uint32_t lane, uint64_t address) {
    if (address % 8)
        fault(grid, lane, "an mbarrier is not aligned", address);
    return (Stretch){find_offset(grid, lane, SHARED, address, 8), 8};
}

static Mbarrier *find_mbarrier(Grid *grid, uint32_t lane, uint64_t address) {
    Sharing *sharing = grid->sharing;
    Stretch stretch = mbarrier_bytes(grid, lane, address);
    check_writes(grid, lane, stretch, READS);
    for (uint32_t i = 0; i < sharing->mbarrier_count; i++)
        if (sharing->mbarriers[i].offset == stretch.offset)
            return &sharing->mbarriers[i];
    fault(grid, lane, "an mbarrier was never initialised", address);
}

static void settle(Grid *grid, Mbarrier *mbarrier) {
    if (mbarrier->pending || mbarrier->bytes)
        return;
    mbarrier->gathered.ticks[MOST_WARPS + (mbarrier - grid->sharing->mbarriers)] =
        ++mbarrier->phase;
    mbarrier->completed = mbarrier->gathered;
    mbarrier->pending = mbarrier->expected;
}

char *deliver(Grid *grid, uint32_t lane, uint32_t offset, uint64_t address) {
    Sharing *sharing = grid->sharing;
    Mbarrier *mbarrier = find_mbarrier(grid, lane, address);
    check_writes(grid, lane, (Stretch){mbarrier->offset, 1}, STARTS_READING);
    char *bytes = touch_shared(grid, lane, (Stretch){offset, GRANULE}, WRITES);
    uint8_t agent = (uint8_t)(MOST_WARPS + (mbarrier - sharing->mbarriers));
    for (uint32_t i = 0; i < GRANULE; i++)
        sharing->writes[offset + i] = (LastWrite){mbarrier->phase + 1, agent, false};
    mbarrier->bytes -= GRANULE;
    settle(grid, mbarrier);
    return bytes;
}

static void use_mbarrier(Grid *grid, uint32_t lane) {
    Sharing *sharing = grid->sharing;
    const Statement *statement = grid->statement;
    const Datum *data = statement->data + (statement->opcode == ARRIVE);
    uint64_t address = get(grid, data[0], lane) + (uint64_t)statement->displacement;
    if (statement->opcode == MBARRIER_INIT) {
        Stretch stretch = mbarrier_bytes(grid, lane, address);
        uint32_t count = (uint32_t)get(grid, data[1], lane);
        touch_shared(grid, lane, stretch, WRITES);
        if (sharing->mbarrier_count == MOST_MBARRIERS || !count)
            fault(grid, lane, "there are too many mbarriers, or one expects nobody", address);
        sharing->mbarriers[sharing->mbarrier_count++] =
            (Mbarrier){.offset = stretch.offset, count, count};
        return;
    }
    Mbarrier *mbarrier = find_mbarrier(grid, lane, address);
    mbarrier->bytes += statement->count > 2 ? (int64_t)get(grid, data[1], lane) : 0;
    if (!mbarrier->pending-- || mbarrier->bytes >= 1 << 20)
        fault(grid, lane, "an mbarrier's count is out of range", address);
    tell(grid, &mbarrier->gathered);
    settle(grid, mbarrier);
}

// ---- Instructions

// A lane's fence counts for the others of its warp only once they have met.
static void meet(Grid *grid, uint32_t active) {
    uint32_t warp = this_warp(grid);
    need_whole_warp(grid, active);
    grid->sharing->known[warp].fenced[warp] = grid->sharing->last_fence[warp];
}

// How many more registers a setmaxnreg asks for.
static int64_t registers_gained(Grid *grid, uint32_t active) {
    int64_t count = (int64_t)grid->statement->data[0].value;
    int64_t gain = count - grid->entry->most_registers;
    need_whole_warp(grid, active);
    if (!grid->entry->most_registers || grid->geometry.threads % (4 * WARP) || count % 8 ||
        count < 24 || count > 256 || (gain < 0) != (grid->statement->opcode == SHED_REGISTERS))
        fault(grid, 0, "setmaxnreg is misused", (uint64_t)count);
    return gain;
}

void synchronise(Grid *grid, uint32_t active) {
    Opcode opcode = grid->statement->opcode;
    uint32_t warp = this_warp(grid);
    if (opcode == WARP_BARRIER) {
        EACH_LANE(lane, active) {
            if (get(grid, grid->statement->data[0], lane) != (active | ~grid->warp->whole) &&
                get(grid, grid->statement->data[0], lane) != active)
                fault(grid, lane, "other lanes take part than those named", active);
        }
        if (active == grid->warp->whole)
            meet(grid, active);
    } else if (opcode == PROXY_FENCE) {
        need_whole_warp(grid, active);
        grid->sharing->last_fence[warp] = grid->sharing->known[warp].ticks[warp]++;
    } else if (opcode == SHED_REGISTERS) {
        grid->sharing->spare_registers -= registers_gained(grid, active);
    } else {
        EACH_LANE(lane, active) { use_mbarrier(grid, lane); }
    }
}

static bool may_pass_barrier(Grid *grid, uint32_t active) {
    const Statement *statement = grid->statement;
    Sharing *sharing = grid->sharing;
    Barrier *barrier = &sharing->barriers[statement->data[0].value % BARRIERS];
    uint64_t threads = statement->count > 1 ? statement->data[1].value : grid->warp_count * WARP;
    uint32_t bit = 1U << this_warp(grid);
    if (!((barrier->arrived | barrier->released) & bit)) {
        meet(grid, active);
        tell(grid, &barrier->gathered);
        barrier->arrived |= bit;
        grid->events++;
    }
    if ((uint64_t)__builtin_popcount(barrier->arrived) * WARP == threads) {
        EACH_LANE(warp, barrier->arrived) { learn(&sharing->known[warp], &barrier->gathered); }
        barrier->released |= barrier->arrived;
        barrier->arrived = 0;
    }
    bool is_released = barrier->released & bit;
    barrier->released &= ~bit;
    return is_released;
}

bool may_pass(Grid *grid, uint32_t active) {
    const Statement *statement = grid->statement;
    Sharing *sharing = grid->sharing;
    if (statement->opcode == BARRIER)
        return may_pass_barrier(grid, active);
    if (statement->opcode == GAIN_REGISTERS) {
        int64_t left = sharing->spare_registers - registers_gained(grid, active);
        sharing->spare_registers = left < 0 ? sharing->spare_registers : left;
        return left >= 0;
    }
    EACH_LANE(lane, active) {
        uint64_t address = get(grid, statement->data[1], lane) + (uint64_t)statement->displacement;
        const Mbarrier *mbarrier = find_mbarrier(grid, lane, address);
        uint64_t parity = get(grid, statement->data[2], lane);
        if (parity > 1)
            fault(grid, lane, "a parity is neither zero nor one", parity);
        if (mbarrier->phase % 2 == parity)
            return false;
        learn(&sharing->known[this_warp(grid)], &mbarrier->completed);
        put(grid, statement->data[0], lane, true);
    }
    return true;
}
