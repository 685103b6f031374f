// Evaluates expressions.

#include <string.h>

#include "front/builtin.h"

// Within `static(...)`, a tuple or a list holds variables themselves.
static Object *evaluate_item(Stager *stager, const Node *node) {
    return stager->is_static ? evaluate_place(stager, node) : evaluate_value(stager, node);
}

static Object *evaluate_sequence(Stager *stager, const Node *node) {
    Object *sequence = new_object(stager, node->kind == NODE_LIST ? KIND_LIST : KIND_TUPLE);
    for (uint32_t i = 0; i < node->items.count; i++) {
        const Node *item = node->items.items[i];
        if (item->kind != NODE_STARRED) {
            add_item(stager, sequence, evaluate_item(stager, item));
            continue;
        }
        Objects items = iterate_object(stager, evaluate_item(stager, item->single.operand));
        for (uint32_t k = 0; k < items.count; k++)
            add_item(stager, sequence, items.items[k]);
    }
    return sequence;
}

static Object *evaluate_dict(Stager *stager, const Node *node) {
    Object *dict = dict_object(stager);
    for (uint32_t i = 0; i < node->items.count; i += 2) {
        Object *key = node->items.items[i] ? evaluate_value(stager, node->items.items[i]) : NULL;
        Object *value = evaluate_item(stager, node->items.items[i + 1]);
        if (key)
            set_entry(stager, dict, key, value);
        else if (value->kind != KIND_DICT)
            reject(stager, "'**' needs a dict, not %s", describe_object(stager, value));
        for (uint32_t k = 0; !key && k < value->items.count; k++)
            set_entry(stager, dict, value->keys->keys.items[k], value->items.items[k]);
    }
    return dict;
}

static Object *evaluate_slice(Stager *stager, const Node *node) {
    Object *slice = new_object(stager, KIND_SLICE);
    for (uint32_t i = 0; i < BOUND_COUNT; i++) {
        const Node *bound = node->items.items[i];
        add_item(stager, slice, bound ? evaluate_statically(stager, bound) : none_object(stager));
    }
    return slice;
}

static void run_clauses(Stager *stager, const Node *node, uint32_t position, Object *result) {
    if (position == node->comprehension.clauses.count) {
        Object *key =
            node->comprehension.key ? evaluate_value(stager, node->comprehension.key) : NULL;
        Object *element = evaluate_item(stager, node->comprehension.element);
        if (key)
            set_entry(stager, result, key, element);
        else
            add_item(stager, result, element);
        return;
    }
    const Node *clause = node->comprehension.clauses.items[position];
    Object *subject = evaluate_statically(stager, clause->control.test);
    if (clause->kind == NODE_FOR && subject->kind == KIND_RANGE && is_run_time(stager, subject))
        reject(stager, "a comprehension or a generator is unrolled, so its range must be known at "
                       "compile time; write a plain 'for' loop");
    descend(stager);
    if (clause->kind == NODE_IF &&
        constant_truth(stager, subject, "the condition of a comprehension"))
        run_clauses(stager, node, position + 1, result);
    Objects items = clause->kind == NODE_FOR ? iterate_object(stager, subject) : (Objects){0};
    for (uint32_t i = 0, variables = stager->frame->variables.count; i < items.count; i++) {
        assign_target(stager, clause->control.target, items.items[i], DECLARE_ALIAS);
        run_clauses(stager, node, position + 1, result);
        drop_variables(stager, variables);
    }
    ascend(stager);
}

static Object *evaluate_joined(Stager *stager, const Node *node) {
    Objects parts = {0};
    for (uint32_t i = 0; i < node->items.count; i++) {
        Object *part = evaluate_value(stager, node->items.items[i]);
        PUSH(stager->arena, &parts, part);
    }
    return join_text(stager, parts);
}

static Object *evaluate_field(Stager *stager, const Node *node) {
    Object *value = evaluate_value(stager, node->field.value);
    const char *format = "";
    if (node->field.format)
        format =
            constant_string(stager, evaluate_statically(stager, node->field.format), "a format");
    return format_field(stager, value, format, node->field.as_repr);
}

// ---- Lazy operators

static Object *end_choice(Stager *stager, Branch *branch, Object *then, Object *otherwise) {
    end_branch(stager, branch);
    Site sites[] = {{branch->ends[0].region, then, stager->node},
                    {branch->ends[1].region, otherwise, stager->node}};
    return merge_sites(stager, (Sites){sites, COUNT_OF(sites), 0});
}

static Object *evaluate_conditional(Stager *stager, const Node *node) {
    Object *test = evaluate_value(stager, node->conditional.test);
    if (test->kind == KIND_MATRIX) {
        Object *then = evaluate_value(stager, node->conditional.then);
        return apply_select(stager, test, then,
                            evaluate_value(stager, node->conditional.otherwise));
    }
    Value condition = truth_value(stager, test);
    if (is_constant_value(stager, condition)) {
        bool truth = ir_is_number(stager->builder.function, condition, 1);
        return evaluate_item(stager, truth ? node->conditional.then : node->conditional.otherwise);
    }
    Branch branch;
    begin_branch(stager, &branch, condition);
    Object *then = evaluate_value(stager, node->conditional.then);
    begin_other_arm(stager, &branch);
    return end_choice(stager, &branch, then, evaluate_value(stager, node->conditional.otherwise));
}

// The right side of `and` or `or`, or one more link of a chain of comparisons, whose last operand
// is in `*previous`.
static Object *evaluate_right(Stager *stager, const Node *node, Object **previous) {
    Object *right = evaluate_value(stager, node->pair.right), *left = *previous;
    if (node->kind != NODE_COMPARISON)
        return right;
    *previous = right;
    return apply_binary(stager, node->pair.operation, left, right);
}

static Object *evaluate_lazily(Stager *stager, const Node *node, Object *left, Object **previous) {
    bool is_or = node->pair.operation == OPERATOR_OR;
    if (left->kind == KIND_MATRIX) {
        Object *right = evaluate_right(stager, node, previous);
        return apply_select(stager, left, is_or ? left : right, is_or ? right : left);
    }
    Value truth = truth_value(stager, left);
    if (is_constant_value(stager, truth))
        return ir_is_number(stager->builder.function, truth, is_or)
                   ? left
                   : evaluate_right(stager, node, previous);
    Object *decided = scalar_type(stager, left) == AJ_U1 ? boolean_object(stager, is_or) : left;
    Branch branch;
    begin_branch(stager, &branch, truth);
    Object *then = is_or ? decided : evaluate_right(stager, node, previous);
    begin_other_arm(stager, &branch);
    return end_choice(stager, &branch, then,
                      is_or ? evaluate_right(stager, node, previous) : decided);
}

// `a + b + c` leans left, and may be far longer than the C stack is deep.
static Object *evaluate_chain(Stager *stager, const Node *node) {
    uint32_t count = 0;
    const Node *first = node, *few[8];
    for (; first->kind == NODE_BINARY || first->kind == NODE_COMPARISON; first = first->pair.left)
        count++;
    const Node **links =
        count <= COUNT_OF(few) ? few : NEW_ARRAY(stager->arena, const Node *, count);
    for (uint32_t i = count; i--; node = node->pair.left)
        links[i] = node;

    Object *result = evaluate_value(stager, first), *previous = NULL;
    for (uint32_t i = 0; i < count; i++) {
        const Node *link = stager->node = links[i];
        Operator operation = link->pair.operation;
        if (link->pair.is_chained || operation == OPERATOR_AND || operation == OPERATOR_OR) {
            result = evaluate_lazily(stager, link, result, &previous);
        } else {
            previous = evaluate_value(stager, link->pair.right);
            result = apply_binary(stager, operation, result, previous);
        }
    }
    return result;
}

static Object *evaluate_node(Stager *stager, const Node *node) {
    switch (node->kind) {
    case NODE_NONE:
        return none_object(stager);
    case NODE_ELLIPSIS:
        return new_object(stager, KIND_ELLIPSIS);
    case NODE_BOOLEAN:
        return boolean_object(stager, node->integer);
    case NODE_INTEGER:
        return integer_object(stager, node->integer);
    case NODE_FLOAT:
        return float_object(stager, node->real);
    case NODE_STRING:
        return string_object(stager, node->text);
    case NODE_JOINED:
        return evaluate_joined(stager, node);
    case NODE_FIELD:
        return evaluate_field(stager, node);
    case NODE_NAME:
        return look_up_name(stager, node->text);
    case NODE_TUPLE:
    case NODE_LIST:
        return evaluate_sequence(stager, node);
    case NODE_DICT:
        return evaluate_dict(stager, node);
    case NODE_SLICE:
        return evaluate_slice(stager, node);
    case NODE_COMPREHENSION: {
        Object *result =
            node->comprehension.key ? dict_object(stager) : new_object(stager, KIND_LIST);
        run_clauses(stager, node, 0, result);
        return result;
    }
    case NODE_ATTRIBUTE:
        return get_attribute(stager, evaluate_place(stager, node->single.operand),
                             node->single.name);
    case NODE_SUBSCRIPT: {
        Object *subject = evaluate_place(stager, node->pair.left);
        return get_item(stager, subject, evaluate_index(stager, subject, node->pair.right));
    }
    case NODE_CALL:
        return evaluate_call(stager, node);
    case NODE_UNARY:
        return apply_unary(stager, node->pair.operation, evaluate_value(stager, node->pair.left));
    case NODE_BINARY:
    case NODE_COMPARISON:
        return evaluate_chain(stager, node);
    case NODE_CONDITIONAL:
        return evaluate_conditional(stager, node);
    case NODE_LAMBDA:
        return define_function(stager, node);
    case NODE_WALRUS: {
        Object *value = evaluate_value(stager, node->pair.right);
        assign_target(stager, node->pair.left, value, ASSIGN_VALUE);
        return value;
    }
    case NODE_UNSUPPORTED:
        reject_syntax(stager, "%s is not part of the kernel language", node->text);
    default:
        reject_syntax(stager, "'*' can unpack only into a call, a tuple or a list");
    }
}

Object *evaluate_place(Stager *stager, const Node *node) {
    const Node *outer = stager->node;
    stager->node = node;
    descend(stager);
    Object *result = evaluate_node(stager, node);
    ascend(stager);
    stager->node = outer;
    return result;
}

Object *evaluate_value(Stager *stager, const Node *node) {
    return load_object(stager, evaluate_place(stager, node));
}

Object *evaluate_statically(Stager *stager, const Node *node) {
    bool was_static = stager->is_static;
    stager->is_static = true;
    Object *result = evaluate_place(stager, node);
    if (result->kind == KIND_CELL && result->cell.known)
        result = result->cell.known;
    stager->is_static = was_static;
    return result;
}

Object *evaluate_index(Stager *stager, const Object *subject, const Node *node) {
    if (is_container(subject))
        return load_object(stager, evaluate_statically(stager, node));
    bool was_static = stager->is_static;
    stager->is_static = false;
    Object *index = evaluate_value(stager, node);
    stager->is_static = was_static;
    return index;
}

bool is_static_call(Stager *stager, const Node *node) {
    if (node->kind != NODE_CALL)
        return false;
    // Only `name` and `module.static` are looked at, as evaluating those has no effect.
    const Node *callee = node->call.callee;
    const Node *root = callee->kind == NODE_ATTRIBUTE ? callee->single.operand : callee;
    if (root->kind != NODE_NAME || (root != callee && strcmp(callee->single.name, "static") != 0))
        return false;
    const Object *object = evaluate_place(stager, callee);
    return object->kind == KIND_BUILTIN && !strcmp(object->builtin->path, "aj.static");
}
