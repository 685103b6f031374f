// A .npy file is a magic string, a version, the length of the header, the header, and the data.
// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (64, 3), }.
// Its length takes two bytes in version 1, and four in versions 2 and 3 (numpy.lib.format).

#include "npy.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "session.h"

#define MAGIC "\x93NUMPY"
enum { MAGIC_SIZE = sizeof MAGIC - 1, HEADER_ALIGNMENT = 64, LARGEST_HEADER = 1 << 20 };

static const char *const type_codes[] = {
    [AJ_U1] = "b1",  [AJ_I8] = "i1",  [AJ_I16] = "i2", [AJ_I32] = "i4",
    [AJ_I64] = "i8", [AJ_U8] = "u1",  [AJ_U16] = "u2", [AJ_U32] = "u4",
    [AJ_U64] = "u8", [AJ_F16] = "f2", [AJ_F32] = "f4", [AJ_F64] = "f8",
};

static const struct {
    const char *kinds, *contents;
} refused_kinds[] = {
    {"O", "pickled Python objects"}, {"c", "complex numbers"}, {"SU", "text"},
    {"Mm", "dates or durations"},    {"V", "raw bytes"},       {"f", "long doubles"},
};

typedef struct Reader {
    const char *path;
    FILE *file;
    const char *cursor; // in the header
    bool swapped, fortran_order;
    Tensor tensor;
} Reader;

static char native_order(void) {
    const uint16_t one = 1;
    return *(const char *)&one ? '<' : '>';
}

static _Noreturn void refuse(Reader *reader, const char *cause) {
    if (reader->file)
        fclose(reader->file);
    fail(EXIT_FAULT, "%s: %s", reader->path, cause);
}

// ---- The header

static bool accept(Reader *reader, const char *token) {
    while (isspace((unsigned char)*reader->cursor))
        reader->cursor++;
    bool found = strncmp(reader->cursor, token, strlen(token)) == 0;
    reader->cursor += found ? strlen(token) : 0;
    return found;
}

static void expect(Reader *reader, bool found, const char *what) {
    if (!found)
        refuse(reader, format("the .npy header is damaged: expected %s", what));
}

static const char *parse_string(Reader *reader) {
    expect(reader, accept(reader, "'") || accept(reader, "\""), "a string");
    const char *start = reader->cursor;
    const char *end = strchr(start, start[-1]);
    expect(reader, end != NULL, "the end of a string");
    reader->cursor = end + 1;
    return format("%.*s", (int)(end - start), start);
}

static void parse_type(Reader *reader) {
    if (accept(reader, "["))
        refuse(reader, "it holds a structured array; save each member as a file of its own");
    const char *code = parse_string(reader);
    reader->swapped = (*code == '<' || *code == '>') && *code != native_order();
    code += strspn(code, "<>|=");
    for (size_t type = 0; type < COUNT_OF(type_codes); type++) {
        if (type_codes[type] && strcmp(code, type_codes[type]) == 0) {
            reader->tensor.type = (aj_type)type;
            return;
        }
    }
    const char *contents = "elements of an unknown type";
    for (size_t i = 0; i < COUNT_OF(refused_kinds); i++)
        if (*code && strchr(refused_kinds[i].kinds, *code))
            contents = refused_kinds[i].contents;
    refuse(reader, format("it holds %s ('%s'); a kernel takes booleans, integers and floats of up "
                          "to 64 bits",
                          contents, code));
}

static void parse_order(Reader *reader) {
    reader->fortran_order = accept(reader, "True");
    expect(reader, reader->fortran_order || accept(reader, "False"), "True or False");
}

static void parse_shape(Reader *reader) {
    Tensor *tensor = &reader->tensor;
    expect(reader, accept(reader, "("), "a shape");
    for (tensor->rank = 0; !accept(reader, ")"); tensor->rank++) {
        if (tensor->rank == AJ_MAX_RANK)
            refuse(reader, format("it has more than %d dimensions", AJ_MAX_RANK));
        char *end;
        errno = 0;
        tensor->shape[tensor->rank] = strtoll(reader->cursor, &end, 10);
        expect(reader, isdigit((unsigned char)*reader->cursor) && !errno, "an extent");
        reader->cursor = end;
        accept(reader, "L"); // Python 2's long integers
        expect(reader, accept(reader, ",") || *reader->cursor == ')', "',' or ')'");
    }
}

static void parse_header(Reader *reader) {
    static const struct {
        const char *key;
        void (*parse)(Reader *reader);
    } entries[] = {{"descr", parse_type}, {"fortran_order", parse_order}, {"shape", parse_shape}};
    bool seen[COUNT_OF(entries)] = {0};

    expect(reader, accept(reader, "{"), "'{'");
    while (!accept(reader, "}")) {
        const char *key = parse_string(reader);
        size_t i = 0;
        while (i < COUNT_OF(entries) && strcmp(key, entries[i].key) != 0)
            i++;
        expect(reader, i < COUNT_OF(entries), "'descr', 'fortran_order' or 'shape'");
        expect(reader, accept(reader, ":"), "':'");
        entries[i].parse(reader);
        seen[i] = true;
        expect(reader, accept(reader, ",") || *reader->cursor == '}', "',' or '}'");
    }
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        expect(reader, seen[i], entries[i].key);
}

// ---- The file

static size_t read_some(Reader *reader, void *target, size_t size) {
    size_t count = fread(target, 1, size, reader->file);
    if (ferror(reader->file))
        refuse(reader, strerror(errno));
    return count;
}

static void read_header_part(Reader *reader, void *target, size_t size) {
    if (read_some(reader, target, size) != size)
        refuse(reader, "the file is truncated: it ends within its header");
}

static void read_header(Reader *reader) {
    char magic[MAGIC_SIZE] = {0};
    if (read_some(reader, magic, sizeof magic) == 0)
        refuse(reader, "the file is empty");
    if (memcmp(magic, "PK", 2) == 0)
        refuse(reader, "it is a zip or .npz archive; unzip it, and pass one of its .npy files");
    if (magic[0] == '\x80' && magic[1] >= 2 && magic[1] <= 5) // the opcode PROTO, and its number
        refuse(reader, "it is a pickle, not a .npy file; numpy.save writes one");
    if (memcmp(magic, MAGIC, sizeof magic) != 0)
        refuse(reader, "it is not a .npy file; numpy.save writes one");

    uint8_t version[2], length[4] = {0};
    read_header_part(reader, version, sizeof version);
    if (version[0] < 1 || version[0] > 3 || version[1] != 0)
        refuse(reader, format(".npy version %d.%d is unknown", version[0], version[1]));
    read_header_part(reader, length, version[0] == 1 ? 2 : 4);
    size_t size = length[0] | length[1] << 8 | length[2] << 16 | (size_t)length[3] << 24;
    expect(reader, size <= LARGEST_HEADER, "a length below a megabyte");

    char *header = allocate(size + 1, 1);
    read_header_part(reader, header, size);
    reader->cursor = header;
    parse_header(reader);
}

// What is left of a regular file; of a pipe, SIZE_MAX.
static size_t bytes_left(FILE *file) {
    struct stat status;
    if (fstat(fileno(file), &status) != 0 || !S_ISREG(status.st_mode))
        return SIZE_MAX;
    return (size_t)(status.st_size - ftello(file));
}

static void read_data(Reader *reader) {
    Tensor *tensor = &reader->tensor;
    const char *shape = shape_text(tensor->rank, tensor->shape);
    size_t size = tensor_size(tensor);
    if (size == SIZE_MAX)
        refuse(reader, format("shape %s is too large for any memory", shape));
    // Measuring first keeps a damaged shape from being taken for a lack of memory.
    size_t found = bytes_left(reader->file);
    if (found >= size) {
        tensor->data = allocate(size, 1);
        found = read_some(reader, tensor->data, size);
    }
    if (found < size)
        refuse(reader,
               format("the file is truncated: %s of shape %s takes %zu bytes, and it has %zu",
                      aj_type_name(tensor->type), shape, size, found));
}

static void swap_bytes(Tensor *tensor) {
    size_t size = aj_type_size(tensor->type);
    char *end = tensor->data + tensor_size(tensor);
    for (char *element = tensor->data; element < end; element += size) {
        for (size_t low = 0, high = size - 1; low < high; low++, high--) {
            char byte = element[low];
            element[low] = element[high];
            element[high] = byte;
        }
    }
}

static void make_row_major(Tensor *tensor) {
    size_t size = aj_type_size(tensor->type), count = tensor_count(tensor);
    char *data = allocate(count, size);
    for (size_t source = 0; source < count; source++) {
        size_t rest = source, target = 0;
        for (int axis = 0; axis < tensor->rank; axis++) {
            size_t extent = (size_t)tensor->shape[axis];
            target = target * extent + rest % extent;
            rest /= extent;
        }
        memcpy(data + target * size, tensor->data + source * size, size);
    }
    release(tensor->data);
    tensor->data = data;
}

// NumPy takes any byte but zero as true, and a kernel takes only one.
static void normalise_booleans(Tensor *tensor) {
    for (size_t i = 0, count = tensor_count(tensor); i < count; i++)
        tensor->data[i] = tensor->data[i] ? 1 : 0;
}

Tensor npy_read(const char *path) {
    Reader reader = {.path = path, .file = fopen(path, "rb")};
    if (!reader.file)
        refuse(&reader, strerror(errno));
    read_header(&reader);
    read_data(&reader);
    fclose(reader.file);
    if (reader.swapped)
        swap_bytes(&reader.tensor);
    if (reader.fortran_order)
        make_row_major(&reader.tensor);
    if (reader.tensor.type == AJ_U1)
        normalise_booleans(&reader.tensor);
    return reader.tensor;
}

bool npy_write(FILE *file, const Tensor *tensor) {
    const char *header = format("{'descr': '%c%s', 'fortran_order': False, 'shape': %s, }",
                                aj_type_size(tensor->type) == 1 ? '|' : native_order(),
                                type_codes[tensor->type], shape_text(tensor->rank, tensor->shape));
    // Spaces and a newline end the header, so that the data is aligned.
    const int prefix = MAGIC_SIZE + 4;
    int lines = (prefix + (int)strlen(header) + HEADER_ALIGNMENT) / HEADER_ALIGNMENT;
    int length = lines * HEADER_ALIGNMENT - prefix;
    size_t size = tensor_size(tensor);
    return fprintf(file, "%s%c%c%c%c%-*s\n", MAGIC, 1, 0, length & 0xff, length >> 8, length - 1,
                   header) > 0 &&
           fwrite(tensor->data, 1, size, file) == size;
}
