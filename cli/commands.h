// The subcommands. Each gets the words that follow its name, and returns only if it succeeds.

#pragma once

#include "options.h"

void run_command(const Options *options);
void grad_command(const Options *options);
void check_command(const Options *options);
void explain_command(const Options *options);
void build_command(const Options *options);
void fuzz_command(const Options *options);
void devices_command(const Options *options);
