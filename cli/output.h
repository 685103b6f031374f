// Where results go: to the terminal, to a folder of .npy files, or to a module's two files.

#pragma once

#include "tensor.h"

typedef struct Output {
    const char *name;
    Tensor tensor;
} Output;

// Prints "name = [...]", and abbreviates a large array as NumPy does.
void print_output(const Output *output);

// Writes NAME.npy for each output, making the folder if need be. It writes all or none.
void save_outputs(const char *folder, Output *outputs, size_t count);

// Writes `path` and its manifest or header in the same way, unless either is the kernel file
// `source`, or the second would replace a file that Adjoin did not generate.
void save_module(const char *path, const aj_built *built, const char *source);
