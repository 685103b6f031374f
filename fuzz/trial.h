// A trial runs one case on the reference and on its sides, and gives a verdict.

#pragma once

#include "side.h"

enum { LONGEST_CASE = 1 << 20, LONGEST_NAME = 4096 };

// Neither this nor a verdict holds a pointer, since both pass between processes.
typedef struct Request {
    char name[LONGEST_NAME];   // of the file, for diagnostics
    char only[LONGEST_NAME];   // the one side to run, with those that it is compared with; or ""
    char folder[LONGEST_NAME]; // where each side's results are listed; or ""
    bool is_sample;            // of the sides, as `seed` picks it
    bool is_tallied;
    uint64_t seed;
    char text[LONGEST_CASE]; // if it is empty, the trial only opens the device
} Request;

typedef enum VerdictKind {
    VERDICT_AGREES,
    VERDICT_UNDECIDED, // right devices may take different branches, so no side ran
    VERDICT_MALFORMED, // the reference rejects the case
    VERDICT_DIFFERS,
    VERDICT_FAILS,
    VERDICT_CRASHES,
    VERDICT_HANGS,
} VerdictKind;

typedef struct Verdict {
    VerdictKind kind;
    aj_status status; // of a malformed case
    char side[256];
    char message[2048];
} Verdict;

typedef struct Progress {
    Verdict verdict;
    char side[256];     // that is running
    uint64_t sides_run; // in all
} Progress;

void run_trial(Contexts *contexts, const FuzzOptions *options, const Request *request,
               Progress *progress, Tally *tally);
