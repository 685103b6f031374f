// Calls. A function is inlined if it is a @func, is given a run-time value, or comes from a host,
// which runs what it can itself. Any other runs at compile time.

#include <string.h>

#include "front/builtin.h"

Object *define_function(Stager *stager, const Node *node) {
    const Declaration *declaration = node->declaration;
    Definition *function = NEW(stager->arena, Definition);
    *function = (Definition){.node = node,
                             .source = stager->frame->source,
                             .prelude = stager->prelude,
                             .scope = stager->frame->scope,
                             .closure = stager->frame->captured};
    // A `def` in a kernel may use the kernel's variables, whatever its arguments are.
    if (stager->frame->is_inlined && node->kind == NODE_FUNCTION)
        function->decoration = DECORATION_FUNC;
    for (uint32_t i = 0; i < declaration->formals.count; i++) {
        const Formal *formal = &declaration->formals.items[i];
        Object *annotation = formal->annotation ? evaluate_value(stager, formal->annotation) : NULL;
        Object *value =
            formal->default_value ? evaluate_value(stager, formal->default_value) : NULL;
        PUSH(stager->arena, &function->annotations, annotation);
        PUSH(stager->arena, &function->defaults, value);
    }
    function->returns = declaration->returns ? evaluate_value(stager, declaration->returns) : NULL;
    Object *object = new_object(stager, KIND_FUNCTION);
    object->function = function;
    return object;
}

Object *resolve_annotation(Stager *stager, Object *annotation) {
    bool is_deferred = annotation && annotation->kind == KIND_FUNCTION &&
                       annotation->function->node->kind == NODE_LAMBDA;
    return is_deferred ? call_with(stager, annotation, (Objects){0}) : annotation;
}

static const DataType *formal_type(Stager *stager, const Definition *function, uint32_t position) {
    return as_data_type(stager, resolve_annotation(stager, function->annotations.items[position]));
}

static int find_formal(const Declaration *declaration, const char *name) {
    for (uint32_t i = 0; i < declaration->formals.count; i++)
        if (declaration->formals.items[i].kind <= FORMAL_KEYWORD_ONLY &&
            !strcmp(declaration->formals.items[i].name->text, name))
            return (int)i;
    return -1;
}

static bool is_template(Stager *stager, const Definition *function, uint32_t position) {
    const DataType *type = formal_type(stager, function, position);
    return type && type->kind == DATA_TEMPLATE;
}

static bool has_template(Stager *stager, const Definition *function) {
    for (uint32_t i = 0; i < function->annotations.count; i++)
        if (is_template(stager, function, i))
            return true;
    return false;
}

// A template parameter aliases its argument, and so does the `self` of a method.
static bool is_alias(Stager *stager, const Definition *function, int position) {
    const Declaration *declaration = function->node->declaration;
    if (position < 0 || position >= (int)declaration->formals.count)
        return false;
    if (position == 0 && !strcmp(declaration->formals.items[0].name->text, "self"))
        return true;
    return is_template(stager, function, (uint32_t)position);
}

// ---- Running a function

// As in Taichi, on a @func a scalar type also stands for the elements of a vector, a matrix or a
// tile, and the type of a vector or a matrix asks only for its shape.
static Object *convert_for_function(Stager *stager, const Definition *function, Object *value,
                                    const DataType *type, const char *what) {
    bool has_elements = value->kind == KIND_MATRIX || (is_tile(value) && !type->shape.rank);
    if (!has_elements || type->kind != DATA_NUMERIC || !type->scalar ||
        function->decoration == DECORATION_KERNEL)
        return convert_object(stager, value, type, what);
    if (!type->shape.rank)
        return cast_object(stager, value, type->scalar);
    DataType wanted = *type;
    if (function->decoration == DECORATION_FUNC)
        wanted.scalar = scalar_type(stager, value);
    return convert_object(stager, value, &wanted, what);
}

static Object *pass_argument(Stager *stager, const Definition *function, uint32_t position,
                             Object *value) {
    const Formal *formal = &function->node->declaration->formals.items[position];
    if (formal->kind > FORMAL_KEYWORD_ONLY || is_alias(stager, function, (int)position))
        return value;
    value = load_object(stager, value);
    // Within the prelude a literal would count as f32.
    if (function->source->is_prelude && literal_types(stager).real != AJ_F32 && is_numeric(value) &&
        value->items.count + is_scalar(value) && element_of(value, 0)->kind == KIND_FLOAT)
        value = cast_object(stager, value, stager->defaults.real);
    const DataType *type = formal_type(stager, function, position);
    if (type && (value->kind != KIND_NONE || value != function->defaults.items[position]))
        value = convert_for_function(stager, function, value, type,
                                     arena_format(stager->arena, "'%s' of %s()", formal->name->text,
                                                  function->node->declaration->name));
    // The prelude hands its parameters to no template, so one that it does not assign needs no
    // variable, and a number keeps its precision.
    bool is_constant = !formal->is_assigned && !is_run_time(stager, value);
    if ((function->source->is_prelude && !formal->is_assigned) ||
        (is_constant && is_container(value)))
        return value;
    Object *variable = declare_object(stager, value);
    if (is_constant && variable->kind == KIND_CELL)
        variable->cell.known = scalar_object(stager, value_of(stager, value));
    return variable;
}

Frame *enter_function(Stager *stager, const Definition *function, bool is_staged) {
    Frame *frame = new_frame(stager, function->source, function->scope, function->closure);
    frame->captured = frame;
    frame->function = function;
    frame->caller = here(stager);
    frame->is_staged = frame->is_inlined = is_staged;
    frame->return_type = is_staged ? resolve_annotation(stager, function->returns) : NULL;
    stager->frame = frame;
    stager->node = function->node;
    return frame;
}

static Object *convert_result(Stager *stager, Object *value, const Object *annotation) {
    const DataType *type = as_data_type(stager, annotation);
    if (type)
        return convert_for_function(stager, stager->frame->function, value, type, "the result");
    if (!annotation || !is_sequence(annotation))
        return value;
    if (!is_sequence(value) || value->items.count != annotation->items.count)
        reject(stager, "the result must be a tuple of %u, not %s", annotation->items.count,
               describe_object(stager, value));
    Object *result = empty_like(stager, annotation);
    descend(stager);
    for (uint32_t i = 0; i < value->items.count; i++)
        add_item(stager, result,
                 convert_result(stager, value->items.items[i], annotation->items.items[i]));
    ascend(stager);
    return result;
}

void run_return(Stager *stager, const Node *node) {
    Frame *frame = stager->frame;
    Object *value =
        node->single.operand ? evaluate_value(stager, node->single.operand) : none_object(stager);
    bool is_annotated = frame->return_type && frame->return_type->kind != KIND_NONE;
    if (frame->function->decoration == DECORATION_KERNEL && !is_annotated &&
        value->kind != KIND_NONE)
        reject_syntax(stager,
                      "a kernel that returns a value needs an annotation, such as '-> aj.f32'");
    value = convert_result(stager, value, frame->return_type);
    PUSH(stager->arena, &frame->returns, (Site){stager->builder.region, value, node});
    jump_to(stager, EXIT_FUNCTION);
}

// Whether each path through a block ends in a `return`, or in a loop that holds one.
static bool ends_in_return(Nodes block) {
    while (block.count) {
        const Node *last = LAST(block);
        bool is_loop = last->kind == NODE_FOR || last->kind == NODE_WHILE;
        if (last->kind == NODE_RETURN || (is_loop && last->control.holds_return))
            return true;
        if (!is_loop && (last->kind != NODE_IF || !ends_in_return(last->control.body)))
            return false;
        block = last->control.otherwise;
    }
    return false;
}

static Object *zero_like(Stager *stager, Object *model) {
    if (is_number(model))
        return new_object(stager, model->kind);
    if (is_numeric(model) || model->kind == KIND_STRUCT)
        return filled_object(stager, data_type_of(stager, model), integer_object(stager, 0));
    if (!is_container(model) && !is_tile(model))
        return model;
    Object *zero = empty_like(stager, model);
    descend(stager);
    for (uint32_t i = 0; i < model->items.count; i++)
        add_item(stager, zero, zero_like(stager, model->items.items[i]));
    ascend(stager);
    return zero;
}

// The end of a function that returns a value. Only the run can tell whether a loop always returns.
static void reach_end(Stager *stager) {
    Frame *frame = stager->frame;
    const Declaration *declaration = frame->function->node->declaration;
    if (!frame->returns.count || !ends_in_return(declaration->body))
        reject_syntax(stager,
                      "%s() can reach its end without returning a value; end it with a 'return'",
                      declaration->name);
    guard_pending(stager);
    if (stager->checks)
        emit_message(
            stager, MESSAGE_FAULT, ir_boolean(&stager->builder, true),
            OBJECTS(string_object(stager, declaration->name),
                    string_object(stager, "() reached its end without returning a value")));
    Object *zero = zero_like(stager, frame->returns.items[0].value);
    PUSH(stager->arena, &frame->returns, (Site){stager->builder.region, zero, stager->node});
}

Object *run_function_body(Stager *stager) {
    Frame *frame = stager->frame;
    const Declaration *declaration = frame->function->node->declaration;
    Exit exit;
    // The parameters are as young as the variables of the body.
    begin_exit(stager, &exit, EXIT_FUNCTION);
    for (uint32_t i = 0; i < frame->variables.count; i++)
        frame->variables.items[i]->birth = stager->clock;
    run_block(stager, declaration->body);

    bool has_value = frame->return_type &&
                     (as_data_type(stager, frame->return_type) || is_sequence(frame->return_type));
    for (uint32_t i = 0; i < frame->returns.count; i++)
        has_value |= frame->returns.items[i].value->kind != KIND_NONE;
    if (has_value && (!stager->is_unreachable || !frame->returns.count))
        reach_end(stager);
    end_exit(stager, &exit);
    if (!has_value)
        return none_object(stager);
    return exit.jumps ? merge_sites(stager, frame->returns) : frame->returns.items[0].value;
}

static void check_call(Stager *stager, const Definition *function) {
    const char *name = function->node->declaration->name;
    if (function->decoration == DECORATION_KERNEL)
        reject_syntax(
            stager, "cannot call the kernel %s() %s", name,
            stager->is_staging
                ? "from a kernel; make it an @aj.func"
                : "while its file loads; put the call under 'if __name__ == \"__main__\":'");
    if (stager->calls < CALL_LIMIT)
        return;
    if (function->decoration == DECORATION_REAL_FUNC)
        reject_as(stager, AJ_CAUSE_UNSUPPORTED,
                  "%s() calls itself at run time: real_func recursion is not supported yet", name);
    reject_as(
        stager, AJ_CAUSE_OTHER,
        "calls are nested more than %d deep at %s(); a recursion must end at compile time, so "
        "test a template parameter with aj.static(...), or use a loop",
        CALL_LIMIT, name);
}

// The first argument of a bound call is aliased, whatever the method calls it.
static Object *call_function(Stager *stager, const Definition *function, Arguments arguments,
                             bool is_bound) {
    check_call(stager, function);
    Objects values = match_formals(stager, function, arguments);
    bool is_staged = stager->is_staging && function->decoration != DECORATION_NONE;
    bool is_inlined = is_staged || function->scope;
    for (uint32_t i = 0; !is_staged && i < values.count; i++) {
        if (is_run_time(stager, values.items[i])) {
            is_inlined = true;
            is_staged = has_template(stager, function);
        }
    }
    for (uint32_t i = is_staged && is_bound; is_inlined && i < values.count; i++)
        values.items[i] = is_staged ? pass_argument(stager, function, i, values.items[i])
                                    : pass_plainly(stager, values.items[i]);

    Frame *caller = stager->frame;
    const Node *node = stager->node;
    bool was_static = stager->is_static;
    stager->is_static = false;
    stager->calls++;
    enter_function(stager, function, is_staged)->is_inlined = is_inlined;
    for (uint32_t i = 0; i < values.count; i++) {
        Object *value = values.items[i];
        Variable *variable =
            add_variable(stager, function->node->declaration->formals.items[i].name->text, value);
        variable->is_alias = is_staged && ((is_bound && !i) || is_alias(stager, function, (int)i));
        // The caller would never see the assignment.
        if (is_staged && (is_numeric(value) || is_tile(value)) && !is_place(value) &&
            is_run_time(stager, value))
            variable->read_only = "a template parameter that was not given a variable";
    }
    // In Taichi a real function is called, not inlined, so none of its loops is the kernel's own.
    bool was_serial = stager->nesting.is_serial;
    stager->nesting.is_serial |= function->decoration == DECORATION_REAL_FUNC;
    Object *result = run_function_body(stager);
    stager->nesting.is_serial = was_serial;
    stager->calls--;
    stager->is_static = was_static;
    stager->node = node;
    stager->frame = caller;
    return result;
}

Object *call_object(Stager *stager, Object *callee, Arguments arguments) {
    bool is_bound = callee->kind == KIND_METHOD;
    while (callee->kind == KIND_METHOD) {
        Objects all = {0};
        PUSH(stager->arena, &all, callee->items.items[1]);
        for (uint32_t i = 0; i < arguments.positional.count; i++)
            PUSH(stager->arena, &all, arguments.positional.items[i]);
        arguments.positional = all;
        callee = callee->items.items[0];
    }
    descend(stager);
    Object *result = NULL;
    if (callee->kind == KIND_FUNCTION)
        result = call_function(stager, callee->function, arguments, is_bound);
    else if (callee->kind == KIND_BUILTIN)
        result = call_builtin(stager, callee, arguments);
    else if (callee->kind == KIND_TYPE)
        result = construct_object(stager, callee->type, arguments);
    else if (callee->kind == KIND_FOREIGN)
        result = ask_call(stager, callee, arguments);
    else
        reject(stager, "%s cannot be called", describe_object(stager, callee));
    ascend(stager);
    return result;
}

Object *call_with(Stager *stager, Object *callee, Objects positional) {
    return call_object(stager, callee, (Arguments){positional, NULL});
}

// ---- Evaluating a call

static bool is_temporary(const Node *node) {
    return node->kind != NODE_NAME && node->kind != NODE_ATTRIBUTE && node->kind != NODE_SUBSCRIPT;
}

// Nothing else can see a temporary, so a function that aliases one may change it, in a variable.
static Object *lend_temporary(Stager *stager, const Object *callee, int position, Object *value) {
    if (callee->kind != KIND_FUNCTION || !stager->is_staging || is_place(value) || position < 0 ||
        position >= (int)callee->function->node->declaration->formals.count)
        return value;
    bool is_assigned = callee->function->node->declaration->formals.items[position].is_assigned;
    // One method may leave the assignment to another.
    bool may_change = value->kind == KIND_STRUCT
                          ? is_assigned || is_run_time(stager, value)
                          : is_assigned && (value->kind == KIND_MATRIX || is_tile(value));
    return may_change && callee->function->decoration != DECORATION_NONE
               ? declare_object(stager, value)
               : value;
}

// An argument is read at once, before those after it can change it, unless it is to be aliased.
static Object *read_argument(Stager *stager, const Object *callee, uint32_t position,
                             const char *name, Object *argument, const Node *node) {
    if (callee->kind == KIND_METHOD) {
        callee = callee->items.items[0];
        position++;
    }
    bool keeps_place = false;
    if (callee->kind == KIND_BUILTIN) {
        Passing passing = callee->builtin->passing;
        keeps_place = passing >= PASS_PLACES || (passing == PASS_FIRST_PLACE && !position);
    } else if (callee->kind == KIND_FUNCTION && stager->is_staging) {
        const Declaration *declaration = callee->function->node->declaration;
        int formal = name ? find_formal(declaration, name) : (int)position;
        keeps_place = is_alias(stager, callee->function, formal);
        if (keeps_place && is_temporary(node))
            return lend_temporary(stager, callee, formal, argument);
    }
    return keeps_place ? argument : load_object(stager, argument);
}

static void add_named(Stager *stager, const Object *callee, Arguments *arguments, Object *key,
                      Object *value, const Node *node) {
    const char *name = constant_string(stager, key, "the name of an argument");
    if (!arguments->named)
        arguments->named = dict_object(stager);
    if (find_entry(stager, arguments->named, key))
        reject_syntax(stager, "the argument '%s' is given twice", name);
    set_entry(stager, arguments->named, string_object(stager, name),
              read_argument(stager, callee, arguments->positional.count, name, value, node));
}

Object *evaluate_call(Stager *stager, const Node *node) {
    Object *callee = evaluate_place(stager, node->call.callee);
    if (callee->kind == KIND_METHOD && node->call.callee->kind == NODE_ATTRIBUTE &&
        is_temporary(node->call.callee->single.operand)) {
        Object *function = callee->items.items[0];
        Object *owner = lend_temporary(stager, function, 0, callee->items.items[1]);
        callee = compound_object(stager, KIND_METHOD, OBJECTS(function, owner));
    }
    bool is_static = callee->kind == KIND_BUILTIN && callee->builtin->passing == PASS_STATIC;
    Arguments arguments = {0};
    for (uint32_t i = 0; i < node->call.arguments.count; i++) {
        const Node *argument = node->call.arguments.items[i];
        bool is_marked = argument->kind == NODE_KEYWORD || argument->kind == NODE_STARRED;
        const Node *operand = is_marked ? argument->single.operand : argument;
        Object *value = (is_static ? evaluate_statically : evaluate_place)(stager, operand);
        if (argument->kind != NODE_KEYWORD) {
            Objects items = is_marked ? iterate_object(stager, value) : OBJECTS(value);
            for (uint32_t k = 0; k < items.count; k++) {
                Object *item = read_argument(stager, callee, arguments.positional.count, NULL,
                                             items.items[k], operand);
                PUSH(stager->arena, &arguments.positional, item);
            }
        } else if (argument->single.name) {
            add_named(stager, callee, &arguments, string_object(stager, argument->single.name),
                      value, operand);
        } else if (value->kind == KIND_DICT) {
            for (uint32_t k = 0; k < value->items.count; k++)
                add_named(stager, callee, &arguments, value->keys->keys.items[k],
                          value->items.items[k], operand);
        } else {
            reject(stager, "'**' needs a dict, not %s", describe_object(stager, value));
        }
    }
    // `super()` means `super(__class__, self)`.
    const Node *name = node->call.callee;
    const Frame *frame = stager->frame;
    if (frame->scope && name->kind == NODE_NAME && !strcmp(name->text, "super") &&
        !node->call.arguments.count && frame->variables.count)
        return call_with(
            stager, callee,
            OBJECTS(look_up_name(stager, "__class__"), frame->variables.items[0]->object));
    return call_object(stager, callee, arguments);
}
