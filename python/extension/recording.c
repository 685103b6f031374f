// The type Recording, and the functions that make one and follow which are current.
//
// Python knows a recording by its `key`, which is how lists of sources name it.

#include "extension.h"

#include <structmember.h>

typedef struct Recording {
    PyObject base;
    Context *context;
    aj_recording *handle;
    PyObject *kept;          // what must outlive it
    PyObject *key, *sources; // a number, and a list of them
} Recording;

static PyTypeObject *recording_type;

// Lists the sources of a recording, or with NULL the current ones.
static PyObject *list_keys(const Context *context, const aj_recording *recording) {
    size_t count = recording         ? aj_recording_sources(recording, NULL, 0)
                   : context->handle ? aj_current_recordings(context->handle, NULL, 0)
                                     : 0;
    aj_recording **found = PyMem_Calloc(count, sizeof(aj_recording *));
    if (found && count && recording)
        aj_recording_sources(recording, found, count);
    else if (found && count)
        aj_current_recordings(context->handle, found, count);
    PyObject *keys = found ? PyList_New((Py_ssize_t)count) : PyErr_NoMemory();
    for (size_t i = 0; keys && i < count; i++) {
        PyObject *key = PyLong_FromVoidPtr(found[i]);
        if (!key || PyList_SetItem(keys, (Py_ssize_t)i, key) < 0)
            Py_CLEAR(keys);
    }
    PyMem_Free((void *)found);
    return keys;
}

static PyObject *current_recordings(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Context *context = NULL;
    if (!PyArg_ParseTuple(arguments, "O!", context_type, &context))
        return NULL;
    if (!context->handle)
        return PyList_New(0);
    if (!context_enter(context))
        return NULL;
    PyObject *keys = list_keys(context, NULL);
    context->current_count = aj_current_recordings(context->handle, NULL, 0);
    return context_return(context, keys);
}

static PyObject *watch_recordings(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Context *context = NULL;
    PyObject *watcher = NULL;
    if (!PyArg_ParseTuple(arguments, "O!O", context_type, &context, &watcher))
        return NULL;
    if (!context->watcher)
        context->watcher = Py_NewRef(watcher);
    Py_RETURN_NONE;
}

// ---- Making one

// Returns NULL on failure.
static aj_array **list_handles(const Context *context, PyObject *arrays) {
    aj_array **handles = PyMem_Calloc((size_t)PyList_Size(arrays), sizeof(aj_array *));
    for (Py_ssize_t i = 0; handles && i < PyList_Size(arrays); i++) {
        Array *array = (Array *)PyList_GetItem(arrays, i);
        if (Py_IS_TYPE((PyObject *)array, array_type) && array->context == context)
            handles[i] = array->handle;
    }
    return handles ? handles : (aj_array **)PyErr_NoMemory();
}

static PyObject *recording_begin(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Context *context = NULL;
    PyObject *inputs = NULL, *outputs = NULL, *result = NULL;
    if (!PyArg_ParseTuple(arguments, "O!O!O!", context_type, &context, &PyList_Type, &inputs,
                          &PyList_Type, &outputs))
        return NULL;
    aj_array **read = list_handles(context, inputs);
    aj_array **written = read ? list_handles(context, outputs) : NULL;
    PyObject *taped = written ? PyList_New(0) : NULL;
    if (taped && context_enter(context)) {
        aj_status status = aj_recording_begin(context->handle, read, (size_t)PyList_Size(inputs),
                                              written, (size_t)PyList_Size(outputs));
        if (status == AJ_OK)
            context->taped = Py_NewRef(taped);
        result = context_finish(context, status);
    }
    Py_XDECREF(taped);
    PyMem_Free((void *)read);
    PyMem_Free((void *)written);
    return result;
}

static PyObject *wrap_recording(Context *context, aj_recording *handle, PyObject *kept) {
    Recording *recording = (Recording *)PyType_GenericAlloc(recording_type, 0);
    if (!recording) {
        aj_recording_destroy(handle);
        return NULL;
    }
    recording->context = (Context *)Py_NewRef((PyObject *)context);
    recording->handle = handle;
    recording->kept = Py_XNewRef(kept);
    if (!(recording->key = PyLong_FromVoidPtr(handle)) ||
        !(recording->sources = list_keys(context, handle)))
        Py_CLEAR(recording);
    return (PyObject *)recording;
}

static PyObject *recording_end(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Context *context = NULL;
    if (!PyArg_ParseTuple(arguments, "O!", context_type, &context) || !context_enter(context))
        return NULL;
    aj_recording *handle = NULL;
    aj_status status = AJ_OK;
    WITHOUT_GIL(status = aj_recording_end(context->handle, &handle));
    PyObject *kept = context->taped;
    context->taped = NULL;
    PyObject *result = status != AJ_OK ? raise_failure(context, status)
                       : handle        ? wrap_recording(context, handle, kept)
                                       : Py_NewRef(Py_None);
    aj_tape_discard(context->handle);
    if (!context_leave(context))
        Py_CLEAR(result);
    Py_XDECREF(kept);
    return result;
}

static PyObject *set_detaching(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Context *context = NULL;
    int on = 0;
    if (!PyArg_ParseTuple(arguments, "O!p", context_type, &context, &on) || !context_enter(context))
        return NULL;
    aj_set_detaching(context->handle, on);
    return context_finish(context, AJ_OK);
}

static PyObject *random_launches(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Context *context = NULL;
    if (!PyArg_ParseTuple(arguments, "O!", context_type, &context) || !context_enter(context))
        return NULL;
    uint64_t count = aj_random_launches(context->handle);
    return context_leave(context) ? PyLong_FromUnsignedLongLong(count) : NULL;
}

// ---- The type

static void destroy(void *handle) { aj_recording_destroy(handle); }

static void recording_dealloc(Recording *recording) {
    context_discard(recording->context, destroy, recording->handle);
    Py_XDECREF(recording->kept);
    Py_XDECREF(recording->key);
    Py_XDECREF(recording->sources);
    Py_DECREF((PyObject *)recording->context);
    free_instance((PyObject *)recording);
}

// What a custom backward function borrows must last until the pass has put it back.
static PyObject *recording_backward(Recording *recording, PyObject *number) {
    Context *context = recording->context;
    unsigned long long pass = PyLong_AsUnsignedLongLong(number);
    PyObject *taped = PyErr_Occurred() ? NULL : PyList_New(0);
    PyObject *result = NULL;
    if (taped && context_enter(context)) {
        PyObject *former = context->taped;
        context->taped = taped;
        aj_status status = AJ_OK;
        WITHOUT_GIL(status = aj_recording_backward(recording->handle, pass));
        context->taped = former;
        result = context_finish(context, status);
    }
    Py_XDECREF(taped);
    return result;
}

bool add_recording_type(PyObject *module) {
    static PyMethodDef methods[] = {
        {"backward", (PyCFunction)recording_backward, METH_O, NULL},
        {0},
    };
    static PyMemberDef members[] = {
        {"key", T_OBJECT, offsetof(Recording, key), READONLY, NULL},
        {"sources", T_OBJECT, offsetof(Recording, sources), READONLY, NULL},
        {0},
    };
    static PyMethodDef functions[] = {
        {"recording_begin", recording_begin, METH_VARARGS, NULL},
        {"recording_end", recording_end, METH_VARARGS, NULL},
        {"current_recordings", current_recordings, METH_VARARGS, NULL},
        {"watch_recordings", watch_recordings, METH_VARARGS, NULL},
        {"set_detaching", set_detaching, METH_VARARGS, NULL},
        {"random_launches", random_launches, METH_VARARGS, NULL},
        {0},
    };
    PyType_Slot slots[] = {{Py_tp_dealloc, recording_dealloc},
                           {Py_tp_methods, methods},
                           {Py_tp_members, members},
                           {0}};
    PyType_Spec spec = {"adjoin._core.Recording", sizeof(Recording), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    recording_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return recording_type && PyModule_AddType(module, recording_type) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
