// Every file is written in full, in a temporary folder, before any is renamed into place. So a
// failure, such as a full disk, leaves the folder as it was, or absent if it was absent.

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "npy.h"
#include "output.h"
#include "session.h"

static _Noreturn void abandon(const char *action, const char *path, int error) {
    fail(EXIT_FAULT, "cannot %s %s: %s", action, path, strerror(error));
}

static bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static void make_folders(const char *folder) {
    for (size_t length = 1; length <= strlen(folder); length++) {
        if (folder[length] != '/' && folder[length] != '\0')
            continue;
        const char *path = format("%.*s", (int)length, folder);
        const char **made = remove_on_failure();
        int error = mkdir(path, 0777) == 0 ? 0 : errno;
        if (!error)
            *made = path;
        else if (!is_folder(path))
            abandon("create the folder", path, error == EEXIST ? ENOTDIR : error);
    }
}

// It holds a tensor, or else bytes.
typedef struct File {
    const char *path;
    const Tensor *tensor;
    const void *bytes;
    size_t size;
    const char *draft;
    bool is_new;
} File;

// Returns an errno, or zero.
static int write_file(const char *path, const File *file) {
    FILE *stream = fopen(path, "wb");
    if (!stream)
        return errno;
    bool is_written = file->tensor ? npy_write(stream, file->tensor)
                                   : fwrite(file->bytes, 1, file->size, stream) == file->size;
    int error = is_written ? 0 : errno;
    return fclose(stream) == 0 || error ? error : errno;
}

static void put_in_place(const File *file) {
    const char **made = file->is_new ? remove_on_failure() : NULL;
    if (rename(file->draft, file->path) != 0)
        abandon("write", file->path, errno);
    if (made)
        *made = file->path;
}

static void save_files(const char *folder, File *files, size_t count) {
    for (File *file = files; file < files + count; file++) {
        struct stat old;
        file->is_new = lstat(file->path, &old) != 0;
        if (is_folder(file->path))
            abandon("write", file->path, EISDIR);
    }
    make_folders(folder);
    if (!count)
        return;
    char *drafts = format("%s/.adjoin-XXXXXX", folder);
    const char **made = remove_on_failure();
    if (!(*made = mkdtemp(drafts)))
        abandon("write", files[0].path, errno);
    for (size_t i = 0; i < count; i++) {
        made = remove_on_failure();
        *made = files[i].draft = format("%s/%zu", drafts, i);
        int error = write_file(files[i].draft, &files[i]);
        if (error)
            abandon("write", files[i].path, error);
    }
    // Only a new name can need more room, and only it can be taken back, so those go first.
    for (size_t i = 0; i < count; i++)
        if (files[i].is_new)
            put_in_place(&files[i]);
    for (size_t i = 0; i < count; i++)
        if (!files[i].is_new)
            put_in_place(&files[i]);
    rmdir(drafts);
}

// A struct's member may be called anything.
static void check_name(const Output *outputs, size_t index) {
    const char *name = outputs[index].name;
    if (strchr(name, '/'))
        fail(EXIT_FAULT, "cannot save '%s': the name of a file cannot hold a '/'", name);
    for (size_t i = 0; i < index; i++)
        if (strcmp(outputs[i].name, name) == 0)
            fail(EXIT_FAULT, "cannot save two results that are both called '%s'", name);
}

void save_outputs(const char *folder, Output *outputs, size_t count) {
    File *files = allocate(count, sizeof *files);
    for (size_t i = 0; i < count; i++) {
        check_name(outputs, i);
        if (outputs[i].tensor.type == AJ_BF16)
            tensor_convert(&outputs[i].tensor, AJ_F32);
        files[i] =
            (File){format("%s/%s.npy", folder, outputs[i].name), .tensor = &outputs[i].tensor};
    }
    save_files(folder, files, count);
}

// Renaming would put a plain file in the place of a device or a link, such as /dev/stdout.
static void check_replaceable(const char *path, const char *source) {
    struct stat old, kernels;
    if (lstat(path, &old) != 0 || S_ISDIR(old.st_mode))
        return;
    if (!S_ISREG(old.st_mode))
        fail(EXIT_FAULT, "cannot write %s: it is not a regular file", path);
    if (stat(source, &kernels) == 0 && old.st_dev == kernels.st_dev && old.st_ino == kernels.st_ino)
        fail(EXIT_USAGE, "-o would replace the kernel file %s", source);
}

void save_module(const char *path, const aj_built *built, const char *source) {
    File files[] = {{path, .bytes = built->module, built->size},
                    {format("%s.json", path), .bytes = built->manifest, strlen(built->manifest)}};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        check_replaceable(files[i].path, source);
    const char *slash = strrchr(path, '/');
    if (slash && !slash[1])
        abandon("write", path, EISDIR);
    save_files(slash ? format("%.*s", (int)(slash - path), path) : ".", files, COUNT_OF(files));
}
