// The command's .npy reader. What it accepts must convert, and must survive being written and read.

#define _GNU_SOURCE

#include <setjmp.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/npy.h"
#include "cli/session.h"
#include "entry.h"

// The command ends at an error, and the linker sends its call of `exit` here.
_Noreturn void __real_exit(int status);
_Noreturn void __wrap_exit(int status);

static jmp_buf *ending;

void __wrap_exit(int status) {
    if (!ending)
        __real_exit(status);
    CHECK(status == EXIT_SUCCESS || status == EXIT_FAULT, "");
    longjmp(*ending, 1);
}

static void read_twice(const char *path, size_t size) {
    Tensor first = npy_read(path);
    CHECK(tensor_size(&first) < size, "");
    jmp_buf *outer = ending;
    ending = NULL;
    FILE *file = fopen(path, "wb");
    CHECK(file && npy_write(file, &first) && fclose(file) == 0, path);
    Tensor second = npy_read(path);
    ending = outer;
    CHECK(second.type == first.type && second.rank == first.rank, "");
    CHECK(!memcmp(second.shape, first.shape, (size_t)first.rank * sizeof *first.shape), "");
    CHECK(!memcmp(second.data, first.data, tensor_size(&first)), "");
    tensor_convert(&second, (aj_type)(AJ_U1 + size % AJ_F64));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int file = memfd_create("input", 0);
    CHECK(write(file, data, size) == (ssize_t)size, "");
    jmp_buf end;
    ending = &end;
    if (!setjmp(end)) {
        read_twice(format("/proc/self/fd/%d", file), size);
        finish(EXIT_SUCCESS);
    }
    ending = NULL;
    close(file);
    return 0;
}
