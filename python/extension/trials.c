// The functions that tuning needs. Each takes a Context first.

#include "extension.h"

typedef struct Trial {
    PyObject *function, *result;
} Trial;

static aj_status call_trial(aj_context *Py_UNUSED(context), void *data) {
    Trial *trial = data;
    trial->result = PyObject_CallNoArgs(trial->function);
    return AJ_OK;
}

// The context stays entered throughout, so no other thread's launch can be taken for a trial.
static PyObject *run_aside(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Context *context = NULL;
    Trial trial = {0};
    if (!PyArg_ParseTuple(arguments, "O!O", context_type, &context, &trial.function) ||
        !context_enter(context))
        return NULL;
    PyObject *taped = context->taped, *graphed = context->graphed, *observer = context->observer;
    context->taped = context->graphed = context->observer = NULL;
    aj_run_aside(context->handle, call_trial, &trial);
    context->taped = taped;
    context->graphed = graphed;
    context->observer = observer;
    return context_return(context, trial.result);
}

static PyObject *remember(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Context *context = NULL;
    const char *name = NULL;
    unsigned int number = 0;
    if (!PyArg_ParseTuple(arguments, "O!sI", context_type, &context, &name, &number) ||
        !context_enter(context))
        return NULL;
    return context_finish(context, aj_remember(context->handle, name, &number, sizeof number));
}

static PyObject *recall(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Context *context = NULL;
    const char *name = NULL;
    unsigned int number = 0;
    if (!PyArg_ParseTuple(arguments, "O!s", context_type, &context, &name) ||
        !context_enter(context))
        return NULL;
    bool is_known = aj_recall(context->handle, name, &number, sizeof number);
    if (!context_leave(context))
        return NULL;
    return is_known ? PyLong_FromUnsignedLong(number) : Py_NewRef(Py_None);
}

bool add_trial_functions(PyObject *module) {
    static PyMethodDef functions[] = {
        {"run_aside", run_aside, METH_VARARGS, NULL},
        {"remember", remember, METH_VARARGS, NULL},
        {"recall", recall, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
