// The type Specialisation, whose constructor defines a kernel and is its host meanwhile.
//
// adjoin._host decides every answer. Values pass between the two as its `Value` tuples, which
// mirror aj_value, and a handle is the address of an object that the Python side keeps alive.

#include "kernel.h"

#include <stdio.h>

enum { FAILURE = -1 }; // the kind of an answer that is an error

PyTypeObject *specialisation_type;

typedef struct Host {
    aj_host base;
    Specialisation *kernel;
    PyObject *ask;
    PyObject *memory; // a list of what the last answer points to
} Host;

// ---- To Python

static PyObject *whole_number(const aj_value *value) {
    if (!value->carry)
        return PyLong_FromLongLong(value->integer);
    char digits[40];
    uint64_t low = (uint64_t)value->integer, high = (uint64_t)value->carry - (value->integer < 0);
    bool is_negative = value->carry < 0;
    snprintf(digits, sizeof digits, "%s%llx%016llx", is_negative ? "-" : "",
             (unsigned long long)(is_negative ? ~high + !low : high),
             (unsigned long long)(is_negative ? -low : low));
    return PyLong_FromString(digits, NULL, 16);
}

static PyObject *export_values(const aj_value *values, size_t count) {
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++) {
        const aj_value *value = &values[i];
        PyObject *items = export_values(value->items, value->count);
        PyObject *number = !items                          ? NULL
                           : value->kind == AJ_VALUE_FLOAT ? PyFloat_FromDouble(value->real)
                                                           : whole_number(value);
        PyObject *item =
            Py_BuildValue("iOzNNz", value->kind, value->handle ? value->handle : Py_None,
                          value->text, number, items, value->name);
        if (!item || PyTuple_SetItem(tuple, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

// ---- From Python

static bool import_array(Host *host, PyObject *object, aj_value *value) {
    Array *array = (Array *)object;
    if (!Py_IS_TYPE(object, array_type) || array->context != host->kernel->context)
        return raise_stale();
    value->array = array->handle;
    return PyList_Append(host->kernel->captures, object) == 0;
}

static bool import_value(Host *host, PyObject *tuple, aj_value *value) {
    int kind = 0;
    long long integer = 0, carry = 0;
    PyObject *handle = NULL, *items = NULL, *array = NULL;
    if (!PyArg_ParseTuple(tuple, "iOzLO!zLdO", &kind, &handle, &value->text, &integer,
                          &PyTuple_Type, &items, &value->name, &carry, &value->real, &array))
        return false;
    value->kind = (aj_value_kind)kind;
    value->handle = handle == Py_None ? NULL : handle;
    value->integer = integer;
    value->carry = carry;
    value->count = (size_t)PyTuple_Size(items);
    if (array != Py_None && !import_array(host, array, value))
        return false;
    if (!value->count)
        return kind != FAILURE;
    PyObject *block =
        PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(value->count * sizeof(aj_value)));
    bool imported = block && PyList_Append(host->memory, block) == 0;
    aj_value *parts = imported ? (aj_value *)PyBytes_AsString(block) : NULL;
    Py_XDECREF(block);
    value->items = parts;
    for (size_t i = 0; imported && i < value->count; i++) {
        parts[i] = (aj_value){0};
        imported = import_value(host, PyTuple_GetItem(items, (Py_ssize_t)i), &parts[i]);
    }
    return imported;
}

static bool ask(aj_host *base, aj_question question, const char *name, const aj_value *operands,
                size_t count, aj_value *answer) {
    Host *host = (Host *)base;
    if (PyList_SetSlice(host->memory, 0, PY_SSIZE_T_MAX, NULL) < 0)
        return false;
    PyObject *reply =
        PyObject_CallFunction(host->ask, "isN", question, name, export_values(operands, count));
    bool answered =
        reply && PyList_Append(host->memory, reply) == 0 && import_value(host, reply, answer);
    Py_XDECREF(reply);
    return answered;
}

// ---- The type

static void destroy_kernel(void *handle) { aj_kernel_destroy(handle); }
static void destroy_array(void *handle) { aj_array_destroy(handle); }

static void specialisation_dealloc(Specialisation *kernel) {
    context_discard(kernel->context, destroy_kernel, kernel->handle);
    for (size_t i = 0; i < kernel->result_count; i++)
        context_discard(kernel->context, destroy_array, kernel->results[i].array);
    PyMem_Free(kernel->slots);
    PyMem_Free(kernel->results);
    Py_XDECREF(kernel->captures);
    Py_DECREF(kernel->finish);
    Py_DECREF((PyObject *)kernel->context);
    free_instance((PyObject *)kernel);
}

// `slots` is a dict from the name of each parameter to its slot.
static bool list_parameters(Specialisation *kernel, PyObject *slots) {
    size_t count = aj_kernel_parameter_count(kernel->handle);
    kernel->slots = PyMem_Calloc(count, sizeof(size_t));
    kernel->results = PyMem_Calloc(count, sizeof(Result));
    if (!kernel->slots || !kernel->results)
        return PyErr_NoMemory();
    for (size_t i = 0; i < count && !PyErr_Occurred(); i++) {
        const aj_parameter *parameter = aj_kernel_parameter(kernel->handle, i);
        if (parameter->kind != AJ_PARAMETER_RESULT) {
            PyObject *slot = PyMapping_GetItemString(slots, parameter->name);
            kernel->slots[kernel->count++] = slot ? PyLong_AsSize_t(slot) : 0;
            Py_XDECREF(slot);
            continue;
        }
        Result *result = &kernel->results[kernel->result_count++];
        aj_status status =
            aj_array_create(kernel->context->handle, parameter->type, parameter->element_rank,
                            parameter->element_shape, &result->array);
        if (status != AJ_OK)
            return raise_failure(kernel->context, status);
        result->type = parameter->type;
        result->count = aj_array_count(result->array);
    }
    return !PyErr_Occurred();
}

static bool define(Specialisation *kernel, PyObject *answerer, PyObject *call, PyObject *slots) {
    Host host = {{ask}, kernel, answerer, PyList_New(0)};
    aj_value value = {0};
    bool defined =
        host.memory && import_value(&host, call, &value) && context_enter(kernel->context);
    if (defined) {
        kernel->context->is_defining = true;
        aj_status status =
            aj_kernel_define(kernel->context->handle, &host.base, &value, &kernel->handle);
        kernel->context->is_defining = false;
        defined = status == AJ_OK ? list_parameters(kernel, slots)
                                  : raise_failure(kernel->context, status) != NULL;
        defined = context_leave(kernel->context) && defined;
    }
    Py_XDECREF(host.memory);
    return defined;
}

static PyObject *specialisation_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    PyObject *answerer = NULL, *call = NULL, *slots = NULL, *finish = NULL;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OOOO", (char *[]){"", "", "", "", NULL},
                                     &answerer, &call, &slots, &finish))
        return NULL;
    Context *context = current_context();
    Specialisation *kernel = context ? (Specialisation *)PyType_GenericAlloc(type, 0) : NULL;
    if (!kernel)
        return NULL;
    kernel->context = (Context *)Py_NewRef((PyObject *)context);
    kernel->finish = Py_NewRef(finish);
    kernel->captures = PyList_New(0);
    if (!kernel->captures || !define(kernel, answerer, call, slots))
        Py_CLEAR(kernel);
    return (PyObject *)kernel;
}

static PyObject *specialisation_explain(Specialisation *kernel, PyObject *arguments) {
    int is_gradient = 0;
    if (!PyArg_ParseTuple(arguments, "p", &is_gradient) || !context_enter(kernel->context))
        return NULL;
    unsigned flags = AJ_EXPLAIN_LAST | AJ_EXPLAIN_JSON | (is_gradient ? AJ_EXPLAIN_GRAD : 0);
    const char *text = NULL;
    aj_status status = AJ_OK;
    WITHOUT_GIL(status = aj_explain(kernel->handle, NULL, 0, flags, NULL, &text));
    PyObject *report =
        status == AJ_OK ? PyUnicode_FromString(text) : raise_failure(kernel->context, status);
    return context_return(kernel->context, report);
}

static PyMethodDef methods[] = {
    {"explain", (PyCFunction)specialisation_explain, METH_VARARGS, NULL},
    {0},
};

bool add_specialisation_type(PyObject *module) {
    PyType_Slot slots[] = {{Py_tp_new, specialisation_new},
                           {Py_tp_dealloc, specialisation_dealloc},
                           {Py_tp_methods, methods},
                           {0}};
    PyType_Spec spec = {"adjoin._core.Specialisation", sizeof(Specialisation), 0,
                        Py_TPFLAGS_DEFAULT, slots};
    specialisation_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return specialisation_type && PyModule_AddType(module, specialisation_type) == 0;
}
