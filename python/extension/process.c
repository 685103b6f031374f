// How a context lives in its process: signals, and forks.
//
// Python runs a signal's handler on the main thread, when that thread asks. So a long call asks now
// and then, and stops if a handler raises. Which handlers are installed remains Python's business.

#include "extension.h"

#include <string.h>
#include <unistd.h>

bool run_signal_handlers(void *user) {
    // Another thread has nothing to run, and would only wait for the GIL.
    if (gettid() != getpid())
        return false;
    Context *context = user;
    PyGILState_STATE state = PyGILState_Ensure();
    context->refusal = "a signal's handler cannot use fields or kernels while a kernel is running; "
                       "let it raise an exception, or set a flag for the program to read";
    bool stops = PyErr_CheckSignals() < 0;
    context->refusal = NULL;
    PyGILState_Release(state);
    return stops;
}

// A driver's threads and queues do not survive a fork.
static bool has_driver(const Context *context) {
    const aj_device_info *device = aj_device(context->handle);
    return device && strcmp(device->name, "cpu") != 0 && strcmp(device->name, "interp") != 0;
}

// What cannot be used cannot be freed safely either, so it is left as it is.
void recover_from_fork(Context *context) {
    bool was_busy = context->depth && context->owner != PyThread_get_thread_ident();
    if (context->locked || context->waiters)
        context->lock = PyThread_allocate_lock();
    context->locked = false;
    context->waiters = 0;
    if (!context->handle || !(was_busy || has_driver(context)))
        return;
    context->handle = NULL;
    context->letters = NULL;
    context->depth = was_busy ? 0 : context->depth;
    context->is_defining = context->is_defining && !was_busy;
    context->refusal = NULL;
    context->loss = was_busy
                        ? "this process was forked while another thread was using Adjoin, so "
                          "its fields and kernels are lost; call init() again, or start "
                          "processes with multiprocessing's method 'spawn'"
                        : "this process was forked after init(), and a GPU cannot be used "
                          "across a fork; start processes with multiprocessing's method 'spawn'";
}
