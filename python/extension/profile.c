// The methods of Context that adjoin.profiler calls.

#include "extension.h"

static PyObject *list_timings(const aj_timing *timings, size_t count) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        const aj_timing *timing = &timings[i];
        PyObject *row = Py_BuildValue(
            "sNiINKddd", timing->kernel, PyBool_FromLong(timing->gradient), timing->task,
            timing->line, PyBool_FromLong(timing->parallel), (unsigned long long)timing->count,
            timing->seconds, timing->least, timing->most);
        if (!row || PyList_SetItem(list, (Py_ssize_t)i, row) < 0)
            Py_CLEAR(list);
    }
    return list;
}

PyObject *context_profile(Context *context, PyObject *traces) {
    if (!context_enter(context))
        return NULL;
    const aj_timing *timings = NULL;
    size_t count = 0;
    aj_status status =
        aj_profile(context->handle, traces == Py_True ? AJ_PROFILE_TRACE : AJ_PROFILE_TOTALS,
                   &timings, &count);
    PyObject *result = status == AJ_OK            ? list_timings(timings, count)
                       : status == AJ_ERROR_USAGE ? Py_NewRef(Py_None)
                                                  : raise_failure(context, status);
    return context_return(context, result);
}

PyObject *context_clear_profile(Context *context, PyObject *Py_UNUSED(nothing)) {
    if (!context_enter(context))
        return NULL;
    aj_profile_clear(context->handle);
    return context_finish(context, AJ_OK);
}
