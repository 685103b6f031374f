// Decides how many iterations of a task share a worker, before the task is lowered.

#pragma once

#include "base/notes.h"
#include "ir/kernel.h"
#include "ir/target.h"

uint32_t choose_lanes(const Task *task, const Target *target, Notes *notes);
