// Turns what a task reported into text.

#pragma once

#include "base/format.h"
#include "runtime/context.h"

// Sends a task's prints and warnings, given a copy of its status. Unwinds with its fault.
void deliver_messages(aj_context *context, const Task *task, const uint32_t *status);

// Appends a value as Python's format() would, or as `print` does if `format` is NULL.
void format_value(Text *text, Type type, Bits bits, const char *format);

// The format that it goes by.
Format format_of_value(Type type, const char *format);
