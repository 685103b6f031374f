// A recorded graph, and the functions that record one. Each of those takes a Context.

#include "extension.h"

typedef struct Graph {
    PyObject base;
    Context *context;
    aj_graph *handle;
    PyObject *kept;    // a list of what must outlive it
    PyObject *written; // a tuple of the tensors that it writes
} Graph;

static PyTypeObject *graph_type;

static PyObject *graph_begin(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Context *context = NULL;
    if (!PyArg_ParseTuple(arguments, "O!", context_type, &context))
        return NULL;
    PyObject *kept = PyList_New(0);
    PyObject *replayed = PyDict_New();
    PyObject *result = NULL;
    if (kept && replayed && context_enter(context)) {
        aj_status status = aj_graph_begin(context->handle);
        if (status == AJ_OK) {
            context->graphed = Py_NewRef(kept);
            context->replayed = Py_NewRef(replayed);
        }
        result = context_finish(context, status);
    }
    Py_XDECREF(kept);
    Py_XDECREF(replayed);
    return result;
}

static PyObject *tuple_of_values(PyObject *dict) {
    PyObject *list = PyDict_Values(dict);
    PyObject *tuple = list ? PyList_AsTuple(list) : NULL;
    Py_XDECREF(list);
    return tuple;
}

// The recording is over even if this fails. With `keeps` false there is no graph, and no error.
static PyObject *graph_end(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Context *context = NULL;
    int keeps = 0;
    if (!PyArg_ParseTuple(arguments, "O!p", context_type, &context, &keeps))
        return NULL;
    Graph *graph = (Graph *)PyType_GenericAlloc(graph_type, 0);
    if (!graph)
        return NULL;
    graph->context = (Context *)Py_NewRef((PyObject *)context);
    PyObject *result = NULL, *replayed = NULL;
    if (context_enter(context)) {
        aj_status status = AJ_OK;
        if (keeps)
            WITHOUT_GIL(status = aj_graph_end(context->handle, &graph->handle));
        aj_graph_discard(context->handle);
        graph->kept = context->graphed;
        replayed = context->replayed;
        context->graphed = context->replayed = NULL;
        result = context_finish(context, status);
    }
    if (result && keeps && !(graph->written = tuple_of_values(replayed)))
        Py_CLEAR(result);
    Py_XDECREF(replayed);
    if (result && keeps) {
        Py_DECREF(result);
        return (PyObject *)graph;
    }
    Py_DECREF((PyObject *)graph);
    return result;
}

static PyObject *graph_launch(Graph *graph, PyObject *Py_UNUSED(nothing)) {
    if ((Py_SIZE(graph->written) && !count_tensor_changes(graph->written)) ||
        !context_enter(graph->context))
        return NULL;
    aj_status status = AJ_OK;
    WITHOUT_GIL(status = aj_graph_launch(graph->handle));
    return context_finish(graph->context, status);
}

static PyObject *graph_explain(Graph *graph, PyObject *Py_UNUSED(nothing)) {
    if (!context_enter(graph->context))
        return NULL;
    const char *text = NULL;
    aj_status status = aj_graph_explain(graph->handle, &text);
    PyObject *result =
        status == AJ_OK ? PyUnicode_FromString(text) : raise_failure(graph->context, status);
    return context_return(graph->context, result);
}

static void destroy_graph(void *handle) { aj_graph_destroy(handle); }

static void graph_dealloc(Graph *graph) {
    if (graph->handle)
        context_discard(graph->context, destroy_graph, graph->handle);
    Py_XDECREF(graph->kept);
    Py_XDECREF(graph->written);
    Py_XDECREF((PyObject *)graph->context);
    free_instance((PyObject *)graph);
}

bool add_graph_type(PyObject *module) {
    static PyMethodDef methods[] = {
        {"launch", (PyCFunction)graph_launch, METH_NOARGS, NULL},
        {"explain", (PyCFunction)graph_explain, METH_NOARGS, NULL},
        {0},
    };
    static PyMethodDef functions[] = {
        {"graph_begin", graph_begin, METH_VARARGS, NULL},
        {"graph_end", graph_end, METH_VARARGS, NULL},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_dealloc, (void *)graph_dealloc},
        {Py_tp_methods, methods},
        {0},
    };
    static PyType_Spec specification = {"adjoin._core.Graph", sizeof(Graph), 0,
                                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                                        slots};
    graph_type = (PyTypeObject *)PyType_FromSpec(&specification);
    return graph_type && PyModule_AddType(module, graph_type) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
