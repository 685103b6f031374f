// Arrays over memory that other libraries own, our memory in their hands, and their streams.

#include "extension.h"

#include <stdatomic.h>
#include <stdlib.h>

// ---- Borrowing

// The library lets go of a loan in the middle of a call, and perhaps without the GIL. So its owner
// waits in this list for a thread that has left its context.
typedef struct Lender {
    struct Lender *next;
    PyObject *owner;
} Lender;

static _Atomic(Lender *) repaid;

static void repay(void *user) {
    Lender *lender = user;
    lender->next = atomic_load(&repaid);
    while (!atomic_compare_exchange_weak(&repaid, &lender->next, lender)) {
    }
}

void release_lenders(void) {
    for (Lender *list = atomic_load(&repaid) ? atomic_exchange(&repaid, NULL) : NULL; list;) {
        Lender *lender = list;
        list = lender->next;
        Py_DECREF(lender->owner);
        free(lender);
    }
}

aj_status borrow_foreign(Context *context, const Foreign *foreign, PyObject *owner, unsigned flags,
                         aj_array **array) {
    Lender *lender = malloc(sizeof(Lender));
    if (!lender) {
        PyErr_NoMemory();
        return AJ_ERROR_MEMORY;
    }
    lender->owner = Py_NewRef(owner);
    aj_loan loan = {foreign->address, flags | (foreign->is_read_only ? AJ_LOAN_READ_ONLY : 0),
                    repay, lender};
    aj_status status = aj_array_borrow(context->handle, foreign->type, foreign->rank,
                                       foreign->shape, foreign->strides, &loan, array);
    if (status != AJ_OK)
        repay(lender);
    return status;
}

static PyObject *borrow(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Context *context = NULL;
    PyObject *tuple = NULL, *owner = NULL;
    int is_guarded = 0;
    Foreign foreign;
    if (!PyArg_ParseTuple(arguments, "O!O!p", context_type, &context, &PyTuple_Type, &tuple,
                          &is_guarded) ||
        !read_foreign(tuple, &owner, &foreign) || !context_enter(context))
        return NULL;
    aj_array *handle = NULL;
    aj_status status =
        borrow_foreign(context, &foreign, owner, is_guarded ? AJ_LOAN_GUARDED : 0, &handle);
    return finish_array(context, status, handle, NULL);
}

// ---- Sharing

static const char share_name[] = "adjoin.share";

static void release_share(void *share) { aj_share_release(share); }

static void destroy_share(PyObject *capsule) {
    Context *context = PyCapsule_GetContext(capsule);
    context_discard_survivor(context, release_share, PyCapsule_GetPointer(capsule, share_name));
    Py_DECREF((PyObject *)context);
}

PyObject *array_share(Array *array, PyObject *Py_UNUSED(nothing)) {
    Context *context = array->context;
    if (!context_enter(context))
        return NULL;
    void *address = NULL;
    aj_share *share = NULL;
    aj_status status = AJ_OK;
    WITHOUT_GIL(status = aj_array_share(array->handle, &address, &share));
    PyObject *owner = status == AJ_OK ? PyCapsule_New(share, share_name, destroy_share)
                                      : raise_failure(context, status);
    PyObject *result = NULL;
    if (owner) {
        PyCapsule_SetContext(owner, Py_NewRef((PyObject *)context));
        result = Py_BuildValue("NNiNN(ii)N", owner, PyLong_FromVoidPtr(address), array->type,
                               tuple_of_axes(array->shape, array->rank),
                               tuple_of_axes(aj_array_strides(array->handle), array->rank),
                               context->device_type, context->device_index,
                               PyBool_FromLong(aj_array_is_read_only(array->handle)));
    } else {
        aj_share_release(share);
    }
    return context_return(context, result);
}

// ---- Streams

bool follow_stream(Context *context) {
    PyObject *number = PyObject_CallNoArgs(context->stream_source);
    void *stream = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    if (!stream && PyErr_Occurred())
        return false;
    aj_status status = aj_set_stream(context->handle, stream);
    return status == AJ_OK || raise_failure(context, status);
}

static PyObject *follow(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Context *context = NULL;
    PyObject *source = NULL;
    if (!PyArg_ParseTuple(arguments, "O!O", context_type, &context, &source))
        return NULL;
    if (!context->stream_source && context->handle)
        context->stream_source = Py_NewRef(source);
    Py_RETURN_NONE;
}

// Gives the context's stream. With a second argument, it first orders that stream with its own.
static PyObject *join_stream(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Context *context = NULL;
    unsigned long long other = 0;
    if (!PyArg_ParseTuple(arguments, "O!|K", context_type, &context, &other) ||
        !context_enter(context))
        return NULL;
    void *own = aj_stream(context->handle);
    aj_status status = AJ_OK;
    if (PyTuple_Size(arguments) > 1 &&
        (status = aj_set_stream(context->handle, (void *)(uintptr_t)other)) == AJ_OK)
        status = aj_set_stream(context->handle, own);
    PyObject *none = context_finish(context, status);
    Py_XDECREF(none);
    return none ? PyLong_FromVoidPtr(own) : NULL;
}

bool add_sharing_functions(PyObject *module) {
    static PyMethodDef functions[] = {
        {"borrow", borrow, METH_VARARGS, NULL},
        {"follow", follow, METH_VARARGS, NULL},
        {"join_stream", join_stream, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
