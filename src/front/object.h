// What an expression evaluates to while a kernel is staged.
//
// An object is a compile-time value with Python's meaning, a typed scalar, or a cell: a scalar in
// memory that has not been read yet. Matrices, structs, tuples, lists and dicts are made of other
// objects. So a vector variable is a matrix of cells, and its slices and swizzles, being matrices
// of the same cells, can be assigned like it. Such an object is called a place.

#pragma once

#include "front/host.h"
#include "ir/tile.h"

typedef struct Object Object;
typedef struct Stager Stager;
typedef struct Frame Frame;
typedef struct Builtin Builtin;
typedef VECTOR(Object *) Objects;

// A scalar is 1 by 1, and a vector has one column. In an annotation a size may be AJ_ANY.
typedef struct Shape {
    int rank, rows, columns;
} Shape;

#define SCALAR_SHAPE ((Shape){0, 1, 1})

// A rank of zero stands for a scalar.
typedef struct TileForm {
    int rank;
    TileShape shape;
} TileForm;

typedef enum DataKind {
    DATA_NUMERIC, // a scalar, vector or matrix
    DATA_STRUCT,
    DATA_CLASS, // not a dataclass: it only holds its attributes
    DATA_ARRAY,
    DATA_TEMPLATE,
} DataKind;

typedef struct DataType DataType;

typedef struct Member {
    const char *name;
    const DataType *type;
    Object *default_value;
} Member;

struct DataType {
    DataKind kind;
    Type scalar; // AJ_NO_TYPE where an annotation leaves it open
    Shape shape;

    const char *name;
    VECTOR(Member) members;
    const Frame *attributes; // what the body of the class defined, or NULL
    void *handle;            // of the host's own type, which has them instead

    const DataType *element;
    int rank; // or AJ_ANY
    bool clamps;
    TexelFormat format;
};

typedef enum Decoration {
    DECORATION_NONE,
    DECORATION_FUNC,
    DECORATION_REAL_FUNC,
    DECORATION_KERNEL,
} Decoration;

// A function, with what its `def` evaluated.
struct Definition {
    const Node *node;
    const Source *source;
    Prelude *prelude;
    void *scope; // the handle of a host's function, or NULL
    const Frame *closure;
    Objects annotations, defaults; // one for each formal; NULL where it has none
    Object *returns;
    Decoration decoration;
    bool is_static_method, is_property;
};

typedef enum RangeForm { RANGE_PLAIN, RANGE_AXES, RANGE_GROUPED } RangeForm;

// The items of a slice, and of each axis of a range.
enum { BOUND_START, BOUND_STOP, BOUND_STEP, BOUND_COUNT };

typedef enum Kind {
    KIND_NONE,
    KIND_ELLIPSIS,
    KIND_BOOLEAN, // these three are numbers: they have no type until they meet a typed value
    KIND_INTEGER,
    KIND_FLOAT,
    KIND_STRING,
    KIND_FORMAT, // text for `print`: its items in turn, under the format `text` if there is one
    KIND_TUPLE,
    KIND_LIST,
    KIND_DICT, // the items are its values
    KIND_SLICE,
    KIND_RANGE,
    KIND_TYPE,
    KIND_FUNCTION,
    KIND_BUILTIN,
    KIND_METHOD,  // the items are a function and its first argument
    KIND_FOREIGN, // `text` describes it
    KIND_SCALAR,
    KIND_CELL,
    KIND_MATRIX, // row by row, and all of one type
    KIND_TILE,   // its one item is a scalar or a cell that stands for every element
    KIND_STRUCT,
    KIND_ARRAY, // an array of structs has an item for each member, NULL if that has no gradient
} Kind;

typedef struct Keys {
    Objects keys;
    Map positions;
} Keys;

struct Object {
    Kind kind;
    uint32_t birth; // Stager.clock when it was made; zero outside a kernel
    Objects items;
    void *handle; // the host's object that this stands for, or NULL
    union {
        Integer integer;
        double real;
        const char *text;
        Keys *keys;
        const DataType *type; // a struct's too, and a named tuple's, whose members have no type
        const Definition *function;
        const Builtin *builtin;
        struct {
            RangeForm form;
            bool is_reversed;
            bool is_enumerated; // only a run-time range is; it counts from `first_count`
            bool has_tiles;     // its loop may hold tiles
            uint8_t stages;     // of a pipeline; otherwise zero
            int32_t first_count;
            const uint8_t *places; // for each index, the axis that gives it; NULL if in order
        } range;

        struct {
            Type type;
            Value value; // NO_VALUE for a constant, which thus outlives any one function
            Bits bits;
        } scalar;
        struct {
            Value memory;
            uint32_t index_count;
            Value *indices;
            const Location *location; // the subscript, for a cell of an array
            Object *known;            // the constant that a parameter holds until it is stored to
        } cell;
        struct {
            Shape shape;
            bool is_whole; // its cells are all of a local, or of one element of an array
        } matrix;
        struct {
            TileForm form;
            uint32_t loop; // Nesting.tiles_opened where it was made
        } tile;
        struct {
            uint32_t index;
            uint32_t identity; // tells apart what a host gave, even if a launch makes them one
            bool clamps, is_field;
            const int64_t *offsets; // the first index of each axis; NULL for zeros
            const DataType *structure;
        } array;
    };
};

static inline bool is_singleton(const Object *object) {
    return object->kind == KIND_NONE || object->kind == KIND_ELLIPSIS;
}

static inline bool is_number(const Object *object) {
    return object->kind >= KIND_BOOLEAN && object->kind <= KIND_FLOAT;
}
static inline bool is_scalar(const Object *object) {
    return is_number(object) || object->kind == KIND_SCALAR || object->kind == KIND_CELL;
}
static inline bool is_numeric(const Object *object) {
    return is_scalar(object) || object->kind == KIND_MATRIX;
}
static inline bool is_tile(const Object *object) { return object->kind == KIND_TILE; }
static inline bool is_sequence(const Object *object) {
    return object->kind == KIND_TUPLE || object->kind == KIND_LIST;
}
static inline bool is_container(const Object *object) {
    return is_sequence(object) || object->kind == KIND_DICT;
}
static inline bool is_text(const Object *object) {
    return object->kind == KIND_STRING || object->kind == KIND_FORMAT;
}
static inline Shape shape_of(const Object *object) {
    return object->kind == KIND_MATRIX ? object->matrix.shape : SCALAR_SHAPE;
}
static inline uint32_t shape_size(Shape shape) { return (uint32_t)(shape.rows * shape.columns); }
static inline bool same_shape(Shape a, Shape b) {
    return a.rank == b.rank && a.rows == b.rows && a.columns == b.columns;
}

// A scalar is its own element at every position.
static inline Object *element_of(Object *object, uint32_t position) {
    return object->kind == KIND_MATRIX ? object->items.items[position] : object;
}

// A list of the objects named, which lasts until the end of the enclosing block.
#define OBJECTS(...)                                                                               \
    ((Objects){.items = (Object *[]){__VA_ARGS__}, .count = COUNT_OF(((Object *[]){__VA_ARGS__}))})

Object *new_object(Stager *stager, Kind kind);
Object *none_object(Stager *stager);
Object *boolean_object(Stager *stager, bool truth);
Object *integer_object(Stager *stager, Integer integer);
Object *float_object(Stager *stager, double real);
Object *string_object(Stager *stager, const char *text);
Object *type_object(Stager *stager, DataType type);
Object *numeric_type_object(Stager *stager, Type scalar, Shape shape);
Object *dict_object(Stager *stager);

// An object with a copy of the items.
Object *compound_object(Stager *stager, Kind kind, Objects items);

// A copy with room for as many items, and none yet. The host does not know it.
Object *empty_like(Stager *stager, const Object *object);
void add_item(Stager *stager, Object *object, Object *item);

// Whether it is a cell, or a matrix, a tile or a struct of cells.
bool is_place(const Object *object);

// Whether it holds a cell, an array, a tile, or a scalar that is not a constant.
bool is_run_time(Stager *stager, const Object *object);

// A typed constant as a number. Anything else is returned as it is.
Object *untyped(Stager *stager, Object *object);

// For messages: "a list", "a vector of 3 f32".
const char *describe_object(Stager *stager, const Object *object);
const char *describe_shape(Stager *stager, Shape shape);
const char *describe_type(Stager *stager, const DataType *type);
