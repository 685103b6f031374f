// The type Context: one aj_context, the lock that lets threads share it, and its messages.
//
// The GIL guards the lock's state, so a thread that meets no other pays for no atomic operation.
// The first one that has to wait takes a real lock on the owner's behalf, and then waits for it.
//
// A destructor never waits, and may run in the middle of a call into the library. So what dies
// while the context is in use is queued, and is destroyed by the thread that leaves last.

#include "extension.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct Letter {
    Letter *next;
    aj_message_kind kind;
    char text[];
};

struct Remains {
    Remains *next;
    void (*destroy)(void *);
    void *handle;
    bool survives;
};

PyTypeObject *context_type;
static Context *current, *held;

Context *current_context(void) {
    if (current && current->handle)
        return current;
    PyObject *runtime = PyImport_ImportModule("adjoin._runtime");
    PyObject *made = runtime ? PyObject_CallMethod(runtime, "context", NULL) : NULL;
    Py_XDECREF(runtime);
    Py_XDECREF(made);
    return made ? current : NULL;
}

bool is_in_definition(const Context *context) {
    return context && context->is_defining && context->owner == PyThread_get_thread_ident();
}

static PyObject *is_defining(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    return PyBool_FromLong(is_in_definition(current));
}

// ---- Messages

// The library calls this with or without the GIL.
static void post(void *user, aj_message_kind kind, const char *text) {
    Context *context = user;
    size_t size = strlen(text) + 1;
    Letter *letter = malloc(sizeof(Letter) + size);
    context->has_lost_letter |= !letter;
    if (!letter)
        return;
    *letter = (Letter){.kind = kind};
    memcpy(letter->text, text, size);
    *(context->letters ? &context->last_letter->next : &context->letters) = letter;
    context->last_letter = letter;
}

// An exception that is already set outranks any that the receiver raises.
static bool deliver(Context *context, Letter *letters) {
    PyObject *error[3];
    PyErr_Fetch(&error[0], &error[1], &error[2]);
    bool delivered = true;
    while (letters) {
        Letter *letter = letters;
        letters = letter->next;
        PyObject *text = PyUnicode_DecodeUTF8(letter->text, strlen(letter->text), "replace");
        PyObject *is_warning = letter->kind == AJ_MESSAGE_WARNING ? Py_True : Py_False;
        PyObject *result =
            text ? PyObject_CallFunctionObjArgs(context->receiver, text, is_warning, NULL) : NULL;
        delivered = delivered && result;
        if (!result && !error[0])
            PyErr_Fetch(&error[0], &error[1], &error[2]);
        PyErr_Clear();
        Py_XDECREF(text);
        Py_XDECREF(result);
        free(letter);
    }
    PyErr_Restore(error[0], error[1], error[2]);
    return delivered;
}

// ---- The lock

static bool is_free(const Context *context) { return !context->depth && !context->waiters; }

// Fails with no exception if the time runs out, which a negative one never does.
static bool wait_for_turn(Context *context, long long microseconds) {
    if (!context->locked && !context->waiters)
        context->locked = PyThread_acquire_lock(context->lock, NOWAIT_LOCK);
    context->waiters++;
    PyLockStatus status = PY_LOCK_INTR;
    while (status == PY_LOCK_INTR) {
        PyThreadState *state = PyEval_SaveThread();
        status = PyThread_acquire_lock_timed(context->lock, microseconds, 1);
        PyEval_RestoreThread(state);
        if (status == PY_LOCK_INTR && PyErr_CheckSignals() < 0)
            break;
    }
    context->waiters--;
    context->locked |= status == PY_LOCK_ACQUIRED;
    return status == PY_LOCK_ACQUIRED;
}

static bool lock_within(Context *context, long long microseconds) {
    unsigned long thread = PyThread_get_thread_ident();
    bool nests = context->depth && context->owner == thread;
    if (nests && context->refusal)
        return raise_named("AdjoinRuntimeError", "%s", context->refusal);
    if (!nests && !is_free(context) && !wait_for_turn(context, microseconds))
        return false;
    context->owner = thread;
    context->depth++;
    return true;
}

static bool lock(Context *context) { return lock_within(context, -1); }

static bool is_to_destroy(const Context *context, const Remains *remains) {
    return context->handle || (remains->survives && !context->loss);
}

static void unlock(Context *context) {
    while (context->depth == 1 && context->remains) {
        Remains *remains = context->remains;
        context->remains = remains->next;
        if (is_to_destroy(context, remains))
            remains->destroy(remains->handle);
        free(remains);
    }
    if (!--context->depth && context->locked) {
        context->locked = false;
        PyThread_release_lock(context->lock);
    }
}

bool context_enter(Context *context) {
    if (!lock(context))
        return false;
    bool is_open = context->handle;
    if (is_open && (!context->stream_source || context->depth > 1 || follow_stream(context)))
        return true;
    unlock(context);
    if (is_open)
        return false;
    return context->loss ? raise_named("AdjoinRuntimeError", "%s", context->loss) != NULL
                         : raise_stale();
}

// Whether the watcher has something to learn.
static bool recount_recordings(Context *context) {
    size_t former = context->current_count;
    if (context->watcher && context->depth == 1 && !PyErr_Occurred())
        context->current_count =
            context->handle ? aj_current_recordings(context->handle, NULL, 0) : 0;
    return context->current_count != former;
}

static bool tell_watcher(const Context *context) {
    PyObject *reply = PyObject_CallNoArgs(context->watcher);
    Py_XDECREF(reply);
    return reply != NULL;
}

bool context_leave(Context *context) {
    Letter *letters = context->letters;
    bool is_complete = !context->has_lost_letter;
    context->letters = NULL;
    context->has_lost_letter = false;
    bool has_news = recount_recordings(context);
    unlock(context);
    release_lenders();
    bool is_told = !has_news || tell_watcher(context);
    bool is_delivered = !letters || deliver(context, letters);
    if (!is_complete && !PyErr_Occurred())
        PyErr_NoMemory();
    return is_complete && is_delivered && is_told;
}

PyObject *context_return(Context *context, PyObject *result) {
    if (!context_leave(context))
        Py_CLEAR(result);
    return result;
}

PyObject *context_finish(Context *context, aj_status status) {
    return context_return(context,
                          status == AJ_OK ? Py_NewRef(Py_None) : raise_failure(context, status));
}

// Without memory for the queue, the object lasts until the context is closed, or a survivor for
// good.
static void discard(Context *context, Remains given) {
    if (!is_to_destroy(context, &given))
        return;
    if (is_free(context) && lock(context)) {
        given.destroy(given.handle);
        unlock(context);
        release_lenders();
        return;
    }
    Remains *remains = malloc(sizeof(Remains));
    if (remains) {
        *remains = given;
        context->remains = remains;
    }
}

void context_discard(Context *context, void (*destroy)(void *), void *handle) {
    discard(context, (Remains){context->remains, destroy, handle, false});
}

void context_discard_survivor(Context *context, void (*destroy)(void *), void *handle) {
    discard(context, (Remains){context->remains, destroy, handle, true});
}

bool context_keep(Context *context, PyObject *object) {
    return (!context->taped || PyList_Append(context->taped, object) == 0) &&
           (!context->graphed || PyList_Append(context->graphed, object) == 0);
}

// ---- Methods

static PyObject *context_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    PyObject *receiver = NULL;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O", (char *[]){"", NULL}, &receiver))
        return NULL;
    Context *context = (Context *)PyType_GenericAlloc(type, 0);
    if (!context)
        return NULL;
    context->receiver = Py_NewRef(receiver);
    context->lock = PyThread_allocate_lock();
    context->handle = context->lock ? aj_context_create() : NULL;
    if (!context->handle) {
        Py_DECREF((PyObject *)context);
        return PyErr_NoMemory();
    }
    aj_set_message_handler(context->handle, post, context);
    aj_set_interrupt_handler(context->handle, run_signal_handlers, context);
    return (PyObject *)context;
}

static void destroy_handle(Context *context) {
    aj_context *handle = context->handle;
    context->handle = NULL;
    aj_context_destroy(handle);
    Py_CLEAR(context->taped);
    Py_CLEAR(context->graphed);
    Py_CLEAR(context->replayed);
    Py_CLEAR(context->observer);
    Py_CLEAR(context->inspector);
    Py_CLEAR(context->stream_source);
}

static void context_dealloc(Context *context) {
    destroy_handle(context);
    Py_CLEAR(context->watcher);
    context->depth = 1;
    context_leave(context);
    if (context->lock)
        PyThread_free_lock(context->lock);
    Py_DECREF(context->receiver);
    free_instance((PyObject *)context);
}

static PyObject *context_close(Context *context, PyObject *Py_UNUSED(nothing)) {
    if (!lock(context))
        return NULL;
    if (context->depth > 1U + (context == held)) {
        unlock(context);
        return raise_named("AdjoinRuntimeError", "init() and reset() cannot be called while a "
                                                 "kernel compiles or a backward pass runs");
    }
    aj_status status = AJ_OK;
    if (context->handle)
        WITHOUT_GIL(status = aj_sync(context->handle));
    (void)status; // the results are about to be freed
    destroy_handle(context);
    return context_finish(context, AJ_OK);
}

static PyObject *context_make_current(Context *context, PyObject *Py_UNUSED(nothing)) {
    Context *previous = current;
    current = (Context *)Py_NewRef((PyObject *)context);
    Py_XDECREF((PyObject *)previous);
    Py_RETURN_NONE;
}

static PyObject *context_set_option(Context *context, PyObject *arguments) {
    int option = 0;
    long long value = 0;
    if (!PyArg_ParseTuple(arguments, "iL", &option, &value) || !context_enter(context))
        return NULL;
    return context_finish(context, aj_set_option(context->handle, (aj_option)option, value));
}

static PyObject *context_set_cache(Context *context, PyObject *arguments) {
    const char *folder = NULL;
    unsigned long long limit = 0;
    if (!PyArg_ParseTuple(arguments, "yK", &folder, &limit) || !context_enter(context))
        return NULL;
    return context_finish(context, aj_set_cache(context->handle, folder, limit));
}

static PyObject *context_require_tactic(Context *context, PyObject *arguments) {
    const char *name = NULL;
    if (!PyArg_ParseTuple(arguments, "z", &name) || !context_enter(context))
        return NULL;
    return context_finish(context, aj_require_tactic(context->handle, name));
}

static PyObject *context_open(Context *context, PyObject *argument) {
    const char *name = PyUnicode_AsUTF8AndSize(argument, NULL);
    if (!name || !context_enter(context))
        return NULL;
    aj_status status = AJ_OK;
    WITHOUT_GIL(status = aj_open_device(context->handle, name));
    const aj_device_info *device = aj_device(context->handle);
    context->queues = device && strcmp(device->name, "cpu") != 0;
    if (device && (!context->queues || !strcmp(device->name, "interp")))
        context->device_type = PACK_CPU;
    if (device && !strncmp(device->name, "cuda:", strlen("cuda:"))) {
        context->device_type = PACK_CUDA;
        context->device_index = (int)strtol(device->name + strlen("cuda:"), NULL, 10);
    }
    PyObject *result = status == AJ_OK && device
                           ? Py_BuildValue("ssN", device->name, device->description,
                                           PyBool_FromLong(device->is_gpu))
                           : raise_failure(context, status);
    return context_return(context, result);
}

static PyObject *context_sync(Context *context, PyObject *Py_UNUSED(nothing)) {
    if (!context_enter(context))
        return NULL;
    aj_status status = AJ_OK;
    WITHOUT_GIL(status = aj_sync(context->handle));
    return context_finish(context, status);
}

static PyObject *set_callback(PyObject **place, PyObject *callback) {
    PyObject *previous = *place;
    *place = callback == Py_None ? NULL : Py_NewRef(callback);
    Py_XDECREF(previous);
    Py_RETURN_NONE;
}

static PyObject *context_observe(Context *context, PyObject *observer) {
    return set_callback(&context->observer, observer);
}

static PyObject *context_inspect(Context *context, PyObject *inspector) {
    return set_callback(&context->inspector, inspector);
}

static void finish_held(void) {
    if (held->handle)
        aj_sync(held->handle);
}

// For the interpreter's exit, after which drivers and LLVM tear themselves down. This thread takes
// the lock for good, so that no daemon thread is inside them then, and at last waits for the
// device.
static PyObject *context_hold(Context *context, PyObject *Py_UNUSED(nothing)) {
    enum { PATIENCE = 2000000 };
    if (!held && lock_within(context, PATIENCE)) {
        held = (Context *)Py_NewRef((PyObject *)context);
        Py_AtExit(finish_held);
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"observe", (PyCFunction)context_observe, METH_O, NULL},
    {"inspect", (PyCFunction)context_inspect, METH_O, NULL},
    {"hold", (PyCFunction)context_hold, METH_NOARGS, NULL},
    {"close", (PyCFunction)context_close, METH_NOARGS, NULL},
    {"make_current", (PyCFunction)context_make_current, METH_NOARGS, NULL},
    {"set_option", (PyCFunction)context_set_option, METH_VARARGS, NULL},
    {"set_cache", (PyCFunction)context_set_cache, METH_VARARGS, NULL},
    {"require_tactic", (PyCFunction)context_require_tactic, METH_VARARGS, NULL},
    {"profile", (PyCFunction)context_profile, METH_O, NULL},
    {"clear_profile", (PyCFunction)context_clear_profile, METH_NOARGS, NULL},
    {"open", (PyCFunction)context_open, METH_O, NULL},
    {"sync", (PyCFunction)context_sync, METH_NOARGS, NULL},
    {0},
};

static PyMethodDef functions[] = {{"is_defining", is_defining, METH_NOARGS, NULL}, {0}};

static void recover_current(void) {
    if (current)
        recover_from_fork(current);
}

bool add_context_type(PyObject *module) {
    pthread_atfork(NULL, NULL, recover_current);
    PyType_Slot slots[] = {
        {Py_tp_new, context_new}, {Py_tp_dealloc, context_dealloc}, {Py_tp_methods, methods}, {0}};
    PyType_Spec spec = {"adjoin._core.Context", sizeof(Context), 0, Py_TPFLAGS_DEFAULT, slots};
    context_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return context_type && PyModule_AddType(module, context_type) == 0 &&
           PyModule_AddFunctions(module, functions) == 0 &&
           PyModule_AddIntMacro(module, AJ_OPTION_THREADS) == 0 &&
           PyModule_AddIntMacro(module, AJ_OPTION_CHECKS) == 0 &&
           PyModule_AddIntMacro(module, AJ_OPTION_DEBUG) == 0 &&
           PyModule_AddIntMacro(module, AJ_OPTION_PROFILE) == 0 &&
           PyModule_AddIntMacro(module, AJ_OPTION_DEFAULT_FLOAT) == 0 &&
           PyModule_AddIntMacro(module, AJ_OPTION_DEFAULT_INTEGER) == 0 &&
           PyModule_AddIntMacro(module, AJ_OPTION_SEED) == 0;
}
