// Turns the library's statuses into the exceptions of adjoin._errors.

#include "extension.h"

#include <string.h>

PyObject *raise_named(const char *name, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    PyObject *text = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    PyObject *errors = text ? PyImport_ImportModule("adjoin._errors") : NULL;
    PyObject *type = errors ? PyObject_GetAttrString(errors, name) : NULL;
    if (type)
        PyErr_SetObject(type, text);
    Py_XDECREF(text);
    Py_XDECREF(errors);
    Py_XDECREF(type);
    return NULL;
}

static PyObject *decoded(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

static PyObject *list_places(const aj_context *context) {
    PyObject *places = PyList_New(0);
    const aj_place *place = NULL;
    for (size_t depth = 0; places && (place = aj_error_place(context, depth)); depth++) {
        PyObject *entry =
            Py_BuildValue("NNI", decoded(place->file), decoded(place->function), place->line);
        if (!entry || PyList_Append(places, entry) < 0)
            Py_CLEAR(places);
        Py_XDECREF(entry);
    }
    return places;
}

PyObject *raise_failure(Context *context, aj_status status) {
    static const char *const names[AJ_ERROR_INTERNAL + 1] = {
        [AJ_ERROR_ARGUMENT] = "AdjoinRuntimeTypeError",
        [AJ_ERROR_GRADIENT] = "AdjoinGradientError",
        [AJ_ERROR_FAULT] = "AdjoinAssertionError",
        [AJ_ERROR_MEMORY] = "AdjoinMemoryError",
    };
    if (PyErr_Occurred())
        return NULL;
    const char *name = (size_t)status < sizeof names / sizeof *names ? names[status] : NULL;
    if (!name && status != AJ_ERROR_COMPILE)
        name = "AdjoinRuntimeError";
    // All is read first, since Python code may make another call into the library.
    int cause = (int)aj_error_cause(context->handle);
    PyObject *text = decoded(aj_error(context->handle));
    PyObject *places = text ? list_places(context->handle) : NULL;
    PyObject *module = places ? PyImport_ImportModule("adjoin._diagnostics") : NULL;
    PyObject *error =
        module ? PyObject_CallMethod(module, "failure", "ziOO", name, cause, text, places) : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(text);
    Py_XDECREF(places);
    Py_XDECREF(module);
    Py_XDECREF(error);
    return NULL;
}

bool raise_stale(void) {
    raise_named("AdjoinRuntimeError",
                "this field or array was made before the last call of init() or reset(), which "
                "freed it; make it again after that call");
    return false;
}
