// The types Launcher, which adjoin._kernel.Kernel extends, and Bound: a kernel with its `self`, or
// a kernel's gradient.
//
// A call whose arguments are positional and whose specialisation exists runs no Python code. The
// subclass supplies the rest: `_bind` for keywords and defaults, and `_specialise`.

#include "kernel.h"

#include <string.h>
#include <structmember.h>

typedef struct Launcher {
    PyObject base;
    PyObject *plan;       // the tuple that the leaves borrow from, or NULL before `_prepare`
    Py_ssize_t arguments; // that a call must have
    Leaf *leaves;
    Py_ssize_t leaf_count;
    PyObject *cache; // a dict from keys to specialisations, or to launchers that read more leaves
    PyObject *last_key; // of the last launch
} Launcher;

typedef struct Bound {
    PyObject base;
    Launcher *kernel;
    PyObject *owner; // or NULL
    bool is_gradient;
} Bound;

static PyTypeObject *bound_type;

static PyObject *bind(Launcher *kernel, PyObject *owner, bool is_gradient) {
    Bound *bound = (Bound *)PyType_GenericAlloc(bound_type, 0);
    if (bound) {
        bound->kernel = (Launcher *)Py_NewRef((PyObject *)kernel);
        bound->owner = Py_XNewRef(owner);
        bound->is_gradient = is_gradient;
    }
    return (PyObject *)bound;
}

// ---- Calls

static bool read_call(Launcher *launcher, Reading *reading, PyObject *owner, PyObject *arguments) {
    for (Leaf *leaf = launcher->leaves; leaf < launcher->leaves + launcher->leaf_count; leaf++) {
        Py_ssize_t position = leaf->position - (owner != NULL);
        if (!read_leaf(reading, leaf, position < 0 ? owner : PyTuple_GetItem(arguments, position)))
            return false;
    }
    return true;
}

// The arguments are read again, to learn which objects the key names.
static PyObject *specialise(Launcher *launcher, Context *context, PyObject *key, PyObject *owner,
                            PyObject *arguments) {
    Reading reading;
    reading_begin(&reading, context, PyList_New(0));
    PyObject *kernel = NULL;
    if (reading.identities && read_call(launcher, &reading, owner, arguments))
        kernel =
            PyObject_CallMethod((PyObject *)launcher, "_specialise", "OONO", key,
                                reading.identities, PyTuple_Pack(owner != NULL, owner), arguments);
    Py_XDECREF(reading.identities);
    reading_end(&reading);
    return kernel;
}

static bool tell_observer(Context *context, Launcher *launcher, PyObject *owner,
                          PyObject *arguments) {
    PyObject *reply = PyObject_CallFunction(context->observer, "NON", bind(launcher, owner, false),
                                            arguments, PyDict_New());
    Py_XDECREF(reply);
    return reply != NULL;
}

// The last key has its hash already, and is the very object that the cache compares with.
static PyObject *key_of(const Launcher *launcher, const Reading *reading) {
    PyObject *last = launcher->last_key;
    Py_ssize_t size = (Py_ssize_t)reading->key_size;
    if (last && Py_SIZE(last) == size &&
        !memcmp(PyBytes_AsString(last), reading->key, (size_t)size))
        return Py_NewRef(last);
    return PyBytes_FromStringAndSize(reading->key, size);
}

static PyObject *launch_positional(Launcher *launcher, PyObject *owner, PyObject *arguments,
                                   bool is_gradient) {
    Context *context = current_context();
    if (!context)
        return NULL;
    if (is_in_definition(context))
        return raise_named("AdjoinSyntaxError", "this call launches a kernel, and kernels cannot "
                                                "call other kernels; make that one a @func");
    // Another thread may call `init` at any moment.
    Py_INCREF((PyObject *)context);
    Reading reading;
    reading_begin(&reading, context, NULL);
    PyObject *key =
        read_call(launcher, &reading, owner, arguments) ? key_of(launcher, &reading) : NULL;
    PyObject *kernel = key ? Py_XNewRef(PyDict_GetItem(launcher->cache, key)) : NULL;
    if (kernel && Py_IS_TYPE(kernel, specialisation_type) &&
        ((Specialisation *)kernel)->context != context)
        Py_CLEAR(kernel);
    if (key && !kernel)
        kernel = specialise(launcher, context, key, owner, arguments);
    PyObject *result = NULL;
    if (kernel && !Py_IS_TYPE(kernel, specialisation_type))
        result = launch_positional((Launcher *)kernel, owner, arguments, is_gradient);
    else if (kernel && (!context->observer || is_gradient ||
                        tell_observer(context, launcher, owner, arguments)))
        result = launch((Specialisation *)kernel, &reading, is_gradient);
    if (result) {
        PyObject *previous = launcher->last_key;
        launcher->last_key = key;
        key = previous;
    }
    Py_XDECREF(key);
    Py_XDECREF(kernel);
    reading_end(&reading);
    Py_DECREF((PyObject *)context);
    return result;
}

static PyObject *call(Launcher *launcher, PyObject *owner, PyObject *arguments, PyObject *keywords,
                      bool is_gradient) {
    if (launcher->plan && Py_SIZE(arguments) + (owner != NULL) == launcher->arguments &&
        !(keywords && PyDict_Size(keywords)))
        return launch_positional(launcher, owner, arguments, is_gradient);
    PyObject *all = PyObject_CallMethod((PyObject *)launcher, "_bind", "NOO",
                                        PyTuple_Pack(owner != NULL, owner), arguments,
                                        keywords ? keywords : Py_None);
    PyObject *result = all ? launch_positional(launcher, NULL, all, is_gradient) : NULL;
    Py_XDECREF(all);
    return result;
}

// ---- Launcher

static PyObject *launcher_new(PyTypeObject *type, PyObject *Py_UNUSED(arguments),
                              PyObject *Py_UNUSED(keywords)) {
    Launcher *launcher = (Launcher *)PyType_GenericAlloc(type, 0);
    if (launcher && !(launcher->cache = PyDict_New()))
        Py_CLEAR(launcher);
    return (PyObject *)launcher;
}

static int launcher_traverse(Launcher *launcher, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE((PyObject *)launcher));
    Py_VISIT(launcher->plan);
    Py_VISIT(launcher->cache);
    for (Py_ssize_t i = 0; i < launcher->leaf_count; i++)
        Py_VISIT(launcher->leaves[i].known);
    return 0;
}

// A cycle through a launcher also passes through a dict or a function, where it is broken.
static void launcher_dealloc(Launcher *launcher) {
    PyObject_GC_UnTrack(launcher);
    for (Py_ssize_t i = 0; i < launcher->leaf_count; i++)
        Py_XDECREF((PyObject *)launcher->leaves[i].known);
    PyMem_Free(launcher->leaves);
    Py_XDECREF(launcher->plan);
    Py_XDECREF(launcher->cache);
    Py_XDECREF(launcher->last_key);
    free_instance((PyObject *)launcher);
}

static PyObject *launcher_prepare(Launcher *launcher, PyObject *arguments) {
    PyObject *plan = NULL;
    Py_ssize_t count = 0;
    if (!PyArg_ParseTuple(arguments, "nO!", &count, &PyTuple_Type, &plan))
        return NULL;
    if (launcher->plan)
        Py_RETURN_NONE;
    Leaf *leaves = PyMem_Calloc((size_t)Py_SIZE(plan), sizeof(Leaf));
    if (!leaves)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < Py_SIZE(plan); i++) {
        Leaf *leaf = &leaves[i];
        if (!PyArg_ParseTuple(PyTuple_GetItem(plan, i), "inO!Oi", &leaf->kind, &leaf->position,
                              &PyTuple_Type, &leaf->path, &leaf->convert, &leaf->size)) {
            PyMem_Free(leaves);
            return NULL;
        }
    }
    launcher->plan = Py_NewRef(plan);
    launcher->arguments = count;
    launcher->leaves = leaves;
    launcher->leaf_count = Py_SIZE(plan);
    Py_RETURN_NONE;
}

static PyObject *launcher_call(Launcher *launcher, PyObject *arguments, PyObject *keywords) {
    return call(launcher, NULL, arguments, keywords, false);
}

static PyObject *launcher_get(Launcher *launcher, PyObject *owner, PyObject *Py_UNUSED(type)) {
    return owner && owner != Py_None ? bind(launcher, owner, false)
                                     : Py_NewRef((PyObject *)launcher);
}

static PyObject *launcher_grad(Launcher *launcher, void *Py_UNUSED(closure)) {
    return bind(launcher, NULL, true);
}

static PyMethodDef launcher_methods[] = {
    {"_prepare", (PyCFunction)launcher_prepare, METH_VARARGS, NULL},
    {0},
};

static PyGetSetDef launcher_properties[] = {
    {"grad", (getter)launcher_grad, NULL, "Runs the gradient, given the forward arguments.", NULL},
    {0},
};

static PyMemberDef launcher_members[] = {
    {"_cache", T_OBJECT, offsetof(Launcher, cache), READONLY, NULL},
    {"_last_key", T_OBJECT, offsetof(Launcher, last_key), READONLY, NULL},
    {0},
};

// ---- Bound

static int bound_traverse(Bound *bound, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE((PyObject *)bound));
    Py_VISIT(bound->kernel);
    Py_VISIT(bound->owner);
    return 0;
}

static void bound_dealloc(Bound *bound) {
    PyObject_GC_UnTrack(bound);
    Py_XDECREF((PyObject *)bound->kernel);
    Py_XDECREF(bound->owner);
    free_instance((PyObject *)bound);
}

static PyObject *bound_call(Bound *bound, PyObject *arguments, PyObject *keywords) {
    return call(bound->kernel, bound->owner, arguments, keywords, bound->is_gradient);
}

static PyObject *bound_grad(Bound *bound, void *Py_UNUSED(closure)) {
    if (bound->is_gradient)
        return raise_named("AdjoinRuntimeError",
                           "a gradient has no .grad; for second derivatives use ad.hvp");
    return bind(bound->kernel, bound->owner, true);
}

static PyObject *bound_report(Bound *bound, PyObject *Py_UNUSED(nothing)) {
    return PyObject_CallMethod((PyObject *)bound->kernel, "report", "O",
                               bound->is_gradient ? Py_True : Py_False);
}

// As for a method, other attributes are the function's.
static PyObject *bound_attribute(Bound *bound, PyObject *name) {
    PyObject *found = PyObject_GenericGetAttr((PyObject *)bound, name);
    if (found || !PyErr_ExceptionMatches(PyExc_AttributeError))
        return found;
    PyErr_Clear();
    return PyObject_GetAttr((PyObject *)bound->kernel, name);
}

static PyObject *bound_compare(Bound *a, Bound *b, int operation) {
    if (!Py_IS_TYPE((PyObject *)b, bound_type) || (operation != Py_EQ && operation != Py_NE))
        Py_RETURN_NOTIMPLEMENTED;
    bool same = a->kernel == b->kernel && a->owner == b->owner && a->is_gradient == b->is_gradient;
    return PyBool_FromLong(same == (operation == Py_EQ));
}

static Py_hash_t bound_hash(Bound *bound) {
    return (Py_hash_t)(((uintptr_t)bound->kernel ^ (uintptr_t)bound->owner) >> 4);
}

static PyMethodDef bound_methods[] = {
    {"report", (PyCFunction)bound_report, METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef bound_properties[] = {
    {"grad", (getter)bound_grad, NULL, NULL, NULL},
    {0},
};

static PyMemberDef bound_members[] = {
    {"__func__", T_OBJECT, offsetof(Bound, kernel), READONLY, NULL},
    {"__self__", T_OBJECT, offsetof(Bound, owner), READONLY, NULL},
    {0},
};

bool add_kernel_type(PyObject *module) {
    PyType_Slot launcher_slots[] = {{Py_tp_new, launcher_new},
                                    {Py_tp_dealloc, launcher_dealloc},
                                    {Py_tp_traverse, launcher_traverse},
                                    {Py_tp_call, launcher_call},
                                    {Py_tp_descr_get, launcher_get},
                                    {Py_tp_methods, launcher_methods},
                                    {Py_tp_getset, launcher_properties},
                                    {Py_tp_members, launcher_members},
                                    {0}};
    PyType_Slot bound_slots[] = {
        {Py_tp_dealloc, bound_dealloc},     {Py_tp_traverse, bound_traverse},
        {Py_tp_call, bound_call},           {Py_tp_getattro, bound_attribute},
        {Py_tp_richcompare, bound_compare}, {Py_tp_hash, bound_hash},
        {Py_tp_methods, bound_methods},     {Py_tp_getset, bound_properties},
        {Py_tp_members, bound_members},     {0}};
    unsigned flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC;
    PyType_Spec launcher = {"adjoin._core.Launcher", sizeof(Launcher), 0,
                            flags | Py_TPFLAGS_BASETYPE, launcher_slots};
    PyType_Spec bound = {"adjoin._core.Bound", sizeof(Bound), 0,
                         flags | Py_TPFLAGS_DISALLOW_INSTANTIATION, bound_slots};
    PyObject *launcher_type = PyType_FromSpec(&launcher);
    bound_type = launcher_type ? (PyTypeObject *)PyType_FromSpec(&bound) : NULL;
    bool added = bound_type && PyModule_AddType(module, (PyTypeObject *)launcher_type) == 0 &&
                 PyModule_AddType(module, bound_type) == 0;
    Py_XDECREF(launcher_type);
    return added && intern_attribute_names() && add_specialisation_type(module);
}
