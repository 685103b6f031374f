// What the host and the launch path share.

#pragma once

#include "extension.h"

// ---- host.c

typedef struct Result {
    aj_array *array;
    aj_type type;
    size_t count;
} Result;

// A kernel, defined for one combination of template arguments and array types.
typedef struct Specialisation {
    PyObject base;
    Context *context;
    aj_kernel *handle;
    PyObject *captures; // a list of the Arrays that it needs alive
    PyObject *finish;   // makes the return value of a list of numbers for each result, or is None
    size_t count;       // of parameters, without the results
    size_t *slots;      // for each of those, the position of its argument among a call's slots
    size_t result_count;
    Result *results;
} Specialisation;

extern PyTypeObject *specialisation_type;

bool add_specialisation_type(PyObject *module);

// ---- launch_buffer.c: arguments that lend their memory through the buffer protocol

typedef struct Packed Packed;

typedef struct Loan {
    Py_buffer buffer;
    Packed *packed; // if it comes by DLPack; then no object exports `buffer`
    aj_type type;
    bool is_swapped;
    bool is_copy, is_written;
    bool shares_array; // with an earlier loan of the same view
    aj_array *array;
    const char *name;
    struct Loan *next;
} Loan;

// Adds a loan to a list.
Loan *loan_take(PyObject *object, Loan **loans);
void loans_release(Loan *loans);

// The rest need the context entered. This one sets `array`, to a copy if it must.
bool loan_open(Context *context, Loan *loan, const Loan *loans);

// Once `is_written` is set, refuses what would lose a write or a derivative.
bool loans_check(const Context *context, const Loan *loans, bool is_gradient);

// Copies back what was written, if `is_done`, and destroys the arrays.
bool loans_close(Context *context, Loan *loans, bool is_done);

// ---- launch_tensor.c: arguments that lend their memory through DLPack

struct Packed {
    PyObject *tensor; // the argument, if it is torch's
    PyObject *owner, *gradient_owner;
    PyObject *obstacle; // why a tensor that requires a gradient has none here
    Foreign values, gradient;
    Py_ssize_t shape[AJ_MAX_RANK], strides[AJ_MAX_RANK]; // of the loan's buffer
};

// As `loan_take`.
Loan *loan_take_packed(const Context *context, PyObject *object, Loan **loans);
void packed_release(Packed *packed);

// The parts of `loan_open`, `loans_check` and `loans_close`. The first fails with AJ_ERROR_DEVICE
// if the memory must be copied.
aj_status packed_borrow(Context *context, Loan *loan);
bool packed_check(const Context *context, const Loan *loan, bool is_gradient);
bool packed_finish(Context *context, const Loan *loan);

// ---- launch_key.c: reads a call's arguments

// These match the constants of adjoin._parameters.
typedef enum LeafKind { LEAF_INTEGER, LEAF_REAL, LEAF_VALUE, LEAF_ARRAY, LEAF_TEMPLATE } LeafKind;

// An argument, or a member of one that is a dataclass. It borrows from a tuple of the launcher's.
typedef struct Leaf {
    LeafKind kind;
    Py_ssize_t position;
    PyObject *path;      // a tuple of attribute names
    PyObject *convert;   // for what the fast path does not know; raises if it is unfit
    int size;            // the rank of an array's element, or the bits of an integer's magnitude
    PyTypeObject *known; // owned: the last type whose instance `convert` gave back as it was
    bool is_packed;      // that type lends its memory through DLPack
} Leaf;

typedef struct Slot {
    aj_argument argument;
    PyObject *held; // keeps what it points to alive
    Loan *loan;
} Slot;

enum { FEW_SLOTS = 24, SHORT_KEY = 256 };

typedef struct Reading {
    Context *context;
    char *key; // chooses the specialisation
    size_t key_size, key_capacity;
    Slot *slots;
    size_t slot_count, slot_capacity;
    Loan *loans;
    PyObject *identities; // if not NULL, a list that gets each object whose address is in the key
    char short_key[SHORT_KEY];
    Slot few_slots[FEW_SLOTS];
} Reading;

bool intern_attribute_names(void);
void reading_begin(Reading *reading, Context *context, PyObject *identities);
bool read_leaf(Reading *reading, Leaf *leaf, PyObject *argument);
void reading_end(Reading *reading);

// ---- launch.c

PyObject *launch(const Specialisation *kernel, const Reading *reading, bool is_gradient);
