// Reads and writes single elements of an Array, for subscripts in Python.
//
// Each method takes a key and `origin`, a tuple with the first index of each axis that the key must
// cover. The axes after those are the element's, whose value is a number or nested lists.

#include "extension.h"

// Room on the stack for an element, in scalars.
enum { USUAL_ELEMENT = 64 };

typedef struct Place {
    int64_t indices[AJ_MAX_RANK];
    int count; // may exceed the room above, for the error's sake
} Place;

static bool add_indices(Place *place, PyObject *key, int depth) {
    if (key == Py_None)
        return true;
    if (PyLong_CheckExact(key) || (PyIndex_Check(key) && !PySequence_Check(key))) {
        int64_t index = PyNumber_AsSsize_t(key, NULL);
        if (place->count++ < AJ_MAX_RANK)
            place->indices[place->count - 1] = index;
        return index != -1 || !PyErr_Occurred();
    }
    if (depth == 2 || !PySequence_Check(key) || PyUnicode_Check(key)) {
        PyErr_Format(PyExc_TypeError, "an index is an integer, not %R%s", key,
                     PySlice_Check(key) ? "; to take a slice, use to_numpy()" : "");
        return false;
    }
    PyObject *parts = PySequence_Tuple(key);
    if (!parts && PyIndex_Check(key)) { // a NumPy array with no axes
        PyErr_Clear();
        parts = Py_BuildValue("(N)", PyNumber_Index(key));
    }
    bool added = parts != NULL;
    for (Py_ssize_t i = 0; added && i < PyTuple_Size(parts); i++)
        added = add_indices(place, PyTuple_GetItem(parts, i), depth + 1);
    Py_XDECREF(parts);
    return added;
}

// The place's indices count from zero.
static bool locate(const Array *array, PyObject *key, PyObject *origin, Place *place) {
    Py_ssize_t rank = PyTuple_Size(origin);
    place->count = 0;
    if (rank < 0 || !add_indices(place, key, 0))
        return false;
    if (place->count != rank || rank > array->rank) {
        raise_named("AdjoinBoundsError", "a %zd-D array is indexed with %d %s%s", rank,
                    place->count, place->count == 1 ? "index" : "indices",
                    rank ? "" : "; its one element is [None]");
        return false;
    }
    for (int axis = 0; axis < rank; axis++) {
        long long first = PyLong_AsLongLong(PyTuple_GetItem(origin, axis));
        long long index = place->indices[axis];
        if (first == -1 && PyErr_Occurred())
            return false;
        if (index < first || (uint64_t)index - (uint64_t)first >= (uint64_t)array->shape[axis]) {
            raise_named("AdjoinBoundsError",
                        "index %lld is out of bounds: axis %d runs from %lld to %lld", index, axis,
                        first, first + array->shape[axis] - 1);
            return false;
        }
        place->indices[axis] = index - first;
    }
    return true;
}

// ---- Values

PyObject *number_at(aj_type type, const char *bytes) {
    union {
        double real;
        int64_t integer;
        uint64_t natural;
    } number;
    aj_type wide = aj_type_is_float(type) ? AJ_F64 : type == AJ_U64 ? AJ_U64 : AJ_I64;
    aj_convert(wide, &number, type, bytes, 1);
    return wide == AJ_F64   ? PyFloat_FromDouble(number.real)
           : wide == AJ_I64 ? PyLong_FromLongLong(number.integer)
                            : PyLong_FromUnsignedLongLong(number.natural);
}

static PyObject *unpack(const Array *array, int axis, const char **bytes) {
    if (axis == array->rank) {
        *bytes += aj_type_size(array->type);
        return number_at(array->type, *bytes - aj_type_size(array->type));
    }
    PyObject *list = PyList_New(array->shape[axis]);
    for (Py_ssize_t i = 0; list && i < array->shape[axis]; i++) {
        PyObject *item = unpack(array, axis + 1, bytes);
        if (!item || PyList_SetItem(list, i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

// Integers wrap. A Python float may go to an integer only if it loses nothing.
static bool pack_number(aj_type type, PyObject *value, char *bytes) {
    if (!aj_type_is_float(type) && PyIndex_Check(value) && !PySequence_Check(value)) {
        uint64_t integer = PyLong_AsUnsignedLongLongMask(value);
        aj_convert(type, bytes, AJ_U64, &integer, 1);
        return integer != UINT64_MAX || !PyErr_Occurred();
    }
    double real = PyFloat_AsDouble(value);
    if (real == -1 && PyErr_Occurred())
        return false;
    bool loses = aj_convert(type, bytes, AJ_F64, &real, 1) && !aj_type_is_float(type);
    if (loses && PyFloat_Check(value))
        PyErr_Format(PyExc_TypeError, "%s cannot hold %R; convert it with int()",
                     aj_type_name(type), value);
    return !PyErr_Occurred();
}

static bool pack(const Array *array, int axis, PyObject *value, char **bytes) {
    if (axis == array->rank) {
        *bytes += aj_type_size(array->type);
        return pack_number(array->type, value, *bytes - aj_type_size(array->type));
    }
    long long wanted = array->shape[axis];
    if (!PySequence_Check(value)) {
        PyErr_Format(PyExc_TypeError, "expected %lld values, not %R", wanted, value);
        return false;
    }
    PyObject *items = PySequence_Tuple(value);
    bool packed = items && PyTuple_Size(items) == wanted;
    if (items && !packed)
        raise_named("AdjoinIndexError", "expected %lld values, not %zd", wanted,
                    PyTuple_Size(items));
    for (Py_ssize_t i = 0; packed && i < wanted; i++)
        packed = pack(array, axis + 1, PyTuple_GetItem(items, i), bytes);
    Py_XDECREF(items);
    return packed;
}

// ---- Methods

static aj_status copy(Array *array, const Place *place, char *bytes, size_t size, bool writes) {
    return writes ? aj_array_write_at(array->handle, place->indices, place->count, bytes, size)
                  : aj_array_read_at(array->handle, place->indices, place->count, bytes, size);
}

// Releasing the GIL would cost more than all the rest, where nothing can wait.
static bool transfer(Array *array, const Place *place, char *bytes, size_t size, bool writes) {
    Context *context = array->context;
    if (!context_enter(context))
        return false;
    aj_status status = AJ_OK;
    if (context->queues || (writes && context->taped))
        WITHOUT_GIL(status = copy(array, place, bytes, size, writes));
    else
        status = copy(array, place, bytes, size, writes);
    if (status != AJ_OK)
        raise_failure(context, status);
    return context_leave(context) && status == AJ_OK;
}

// `value` is NULL for a read.
static PyObject *access_element(Array *array, PyObject *key, PyObject *origin, PyObject *value) {
    Place place;
    if (!locate(array, key, origin, &place))
        return NULL;
    size_t size = aj_type_size(array->type);
    for (int axis = place.count; axis < array->rank; axis++)
        size *= (size_t)array->shape[axis];
    uint64_t usual[USUAL_ELEMENT];
    char *bytes = size <= sizeof usual ? (char *)usual : PyMem_Malloc(size);
    if (!bytes)
        return PyErr_NoMemory();
    PyObject *result = NULL;
    if ((!value || pack(array, place.count, value, &(char *){bytes})) &&
        transfer(array, &place, bytes, size, value != NULL))
        result = value ? Py_NewRef(Py_None) : unpack(array, place.count, &(const char *){bytes});
    if (bytes != (char *)usual)
        PyMem_Free(bytes);
    return result;
}

static bool takes(Py_ssize_t wanted, Py_ssize_t count) {
    if (count != wanted)
        PyErr_Format(PyExc_TypeError, "expected %zd arguments, not %zd", wanted, count);
    return count == wanted;
}

PyObject *array_load(Array *array, PyObject *const *arguments, Py_ssize_t count) {
    return takes(2, count) && inspect_array(array)
               ? access_element(array, arguments[0], arguments[1], NULL)
               : NULL;
}

PyObject *array_store(Array *array, PyObject *const *arguments, Py_ssize_t count) {
    return takes(3, count) ? access_element(array, arguments[0], arguments[1], arguments[2]) : NULL;
}

PyObject *array_locate(Array *array, PyObject *const *arguments, Py_ssize_t count) {
    Place place;
    if (!takes(2, count) || !locate(array, arguments[0], arguments[1], &place))
        return NULL;
    return tuple_of_axes(place.indices, place.count);
}
