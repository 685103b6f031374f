// Makes and destroys arrays, their views, and their gradients and tangents.

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/formats.h"
#include "runtime/numbers.h"
#include "runtime/recording/history.h"
#include "runtime/share.h"
#include "runtime/tape/tape.h"

// Far beyond any memory, and far enough below 2^63 that offsets in bytes cannot overflow.
#define MOST_ELEMENTS ((int64_t)1 << 52)

static aj_status describe_view(Environment *environment, aj_type type, int rank,
                               const int64_t *shape, const int64_t *strides, View *view) {
    if (!is_valid_type(type))
        return report(environment, AJ_ERROR_USAGE, NULL, "there is no type %d", (int)type);
    if (rank < 0 || rank > AJ_MAX_RANK)
        return report(environment, AJ_ERROR_ARGUMENT, NULL,
                      "an array has from 0 to %d dimensions, not %d", AJ_MAX_RANK, rank);
    *view = (View){.type = type, .rank = (uint32_t)rank};
    int64_t count = 1;
    for (int axis = rank; axis-- > 0;) {
        int64_t extent = shape[axis];
        int64_t stride = strides ? strides[axis] : count;
        int64_t most = MOST_ELEMENTS / MAX(extent, 1);
        if (extent < 0)
            return report(environment, AJ_ERROR_ARGUMENT, NULL,
                          "axis %d of an array has the negative extent %" PRId64, axis, extent);
        if (count > most || stride > most || stride < -most)
            return report(environment, AJ_ERROR_MEMORY, NULL, "the array is too large");
        view->shape[axis] = extent;
        view->strides[axis] = stride;
        count *= MAX(extent, 1);
    }
    return AJ_OK;
}

// Sets the view's offset for a storage that holds just its elements, and returns that size.
static size_t fit_storage(View *view) {
    int64_t lowest = 0;
    int64_t highest = 0;
    view_reach(view, &lowest, &highest);
    view->offset = (size_t)-lowest * type_size(view->type);
    return (size_t)(highest + 1 - lowest) * type_size(view->type);
}

// Takes over the view's reference. Its storage is NULL if that could not be made.
static aj_status make_array(aj_context *context, View view, bool is_derivative, aj_array **made) {
    aj_array *array = view.storage ? heap_allocate(&context->environment, sizeof(aj_array)) : NULL;
    if (!array) {
        storage_release(view.storage);
        return context->environment.status;
    }
    *array = (aj_array){.context = context, .view = view, .serial = ++context->arrays_made};
    view.storage->arrays++;
    if (!is_derivative)
        link_insert(&context->arrays, &array->link);
    *made = array;
    return AJ_OK;
}

aj_status aj_array_create(aj_context *context, aj_type type, int rank, const int64_t *shape,
                          aj_array **array) {
    View view = {0};
    aj_status status = describe_view(&context->environment, type, rank, shape, NULL, &view);
    if (status != AJ_OK || (status = need_device(context)) != AJ_OK)
        return status;
    view.storage = storage_create(context->device, fit_storage(&view));
    return make_array(context, view, false, array);
}

static aj_status check_flags(aj_context *context, const aj_loan *loan) {
    if (!loan || !(loan->flags & ~(unsigned)(AJ_LOAN_READ_ONLY | AJ_LOAN_GUARDED)))
        return AJ_OK;
    return report(&context->environment, AJ_ERROR_USAGE, NULL,
                  "the loan's flags, 0x%x, are not all of aj_loan_flag", loan->flags);
}

static void take_loan(Storage *storage, const aj_loan *loan) {
    storage->loan = (aj_loan){storage->loan.address, loan->flags, loan->release, loan->user};
}

// Memory that we have shared comes back as the storage that it is, so overlaps need no addresses.
aj_status aj_array_borrow(aj_context *context, aj_type type, int rank, const int64_t *shape,
                          const int64_t *strides, const aj_loan *loan, aj_array **array) {
    Environment *environment = &context->environment;
    View view = {0};
    aj_status status = describe_view(environment, type, rank, shape, strides, &view);
    if (status != AJ_OK || (status = check_flags(context, loan)) != AJ_OK ||
        (status = need_addresses(context)) != AJ_OK)
        return status;
    size_t size = fit_storage(&view);
    if (!loan || (size && !loan->address) || (uintptr_t)loan->address % type_size(type))
        return report(environment, AJ_ERROR_ARGUMENT, NULL,
                      "the memory to wrap is missing, or not aligned for %s", type_name(type));
    uint64_t begin = (uintptr_t)loan->address - view.offset;
    Span own = find_shared(context, begin, size);
    view.offset += own.begin;
    view.storage =
        own.storage ? storage_retain(own.storage) : storage_borrow(context->device, begin, size);
    if ((status = make_array(context, view, false, array)) != AJ_OK)
        return status;
    (*array)->is_read_only = loan->flags & AJ_LOAN_READ_ONLY;
    if (!own.storage)
        take_loan(view.storage, loan);
    else if (loan->release)
        loan->release(loan->user);
    return AJ_OK;
}

aj_status aj_array_borrow_vulkan(aj_context *context, aj_type type, int rank, const int64_t *shape,
                                 const int64_t *strides, const aj_vulkan_buffer *buffer,
                                 const aj_loan *loan, aj_array **array) {
    View view = {0};
    aj_status status = describe_view(&context->environment, type, rank, shape, strides, &view);
    if (status != AJ_OK || (status = check_flags(context, loan)) != AJ_OK ||
        (status = need_engine(context)) != AJ_OK)
        return status;
    if (loan && loan->address)
        return report(
            &context->environment, AJ_ERROR_ARGUMENT, NULL,
            "the loan of a VkBuffer has no address; the buffer's offset places the array");
    size_t lead = 0;
    view.storage = storage_borrow_buffer(context->device, buffer, type, fit_storage(&view), &lead);
    view.offset += lead;
    if ((status = make_array(context, view, false, array)) != AJ_OK || !loan)
        return status;
    (*array)->is_read_only = loan->flags & AJ_LOAN_READ_ONLY;
    take_loan(view.storage, loan);
    return AJ_OK;
}

aj_status aj_array_wrap(aj_context *context, aj_type type, int rank, const int64_t *shape,
                        const int64_t *strides, void *data, aj_array **array) {
    aj_status status = need_device(context);
    if (status == AJ_OK && !context->device->shares_host_memory)
        return report(&context->environment, AJ_ERROR_DEVICE, NULL,
                      "%s cannot use the host's memory; create an array and write to it",
                      context->device->name);
    const aj_loan *loan = data ? &(aj_loan){.address = data} : NULL;
    return status ? status : aj_array_borrow(context, type, rank, shape, strides, loan, array);
}

static aj_status refuse_overlap(Environment *environment) {
    return report(
        environment, AJ_ERROR_ARGUMENT, NULL,
        "an array whose strides reach one element twice cannot have a gradient or a dual");
}

static aj_status refuse_rank(Environment *environment) {
    return report(environment, AJ_ERROR_ARGUMENT, NULL,
                  "a derivative of u32 codes has an axis for their channels, so they can have at "
                  "most %d dimensions",
                  AJ_MAX_RANK - 1);
}

// Lays `layout` over `base`, and over each of its derivatives.
static aj_status share(const aj_array *base, View layout, int64_t offset, bool is_derivative,
                       aj_array **made) {
    layout.type = base->view.type;
    layout.storage = storage_retain(base->view.storage);
    layout.offset = base->view.offset + (size_t)(offset * type_size(layout.type));
    aj_status status = make_array(base->context, layout, is_derivative, made);
    if (*made)
        (*made)->is_read_only = base->is_read_only;
    // Derivatives may have an axis more than their array.
    uint32_t rank = layout.rank;
    if (*made && (base->gradient || base->tangent) && !lay_out_derivative(&layout))
        return refuse_rank(&base->context->environment);
    offset *= layout.rank > rank ? layout.shape[rank] : 1;
    if (*made && base->gradient)
        status = share(base->gradient, layout, offset, true, &(*made)->gradient);
    if (*made && base->tangent && status == AJ_OK)
        status = share(base->tangent, layout, offset, true, &(*made)->tangent);
    return status;
}

aj_status aj_array_view(aj_array *base, int64_t offset, int rank, const int64_t *shape,
                        const int64_t *strides, aj_array **view) {
    aj_context *context = base->context;
    View layout = {0};
    aj_status status =
        describe_view(&context->environment, base->view.type, rank, shape, strides, &layout);
    if (status != AJ_OK)
        return status;
    int64_t lowest[2];
    int64_t highest[2];
    view_reach(&base->view, &lowest[0], &highest[0]);
    view_reach(&layout, &lowest[1], &highest[1]);
    if (offset < lowest[0] - lowest[1] || offset > highest[0] - highest[1])
        return report(&context->environment, AJ_ERROR_ARGUMENT, NULL,
                      "the view reaches outside the array that it is taken from");
    if ((base->gradient || base->tangent) && view_overlaps_itself(&layout))
        return refuse_overlap(&context->environment);

    aj_array *array = NULL;
    status = share(base, layout, offset, false, &array);
    if (status == AJ_OK)
        *view = array;
    else
        aj_array_destroy(array);
    return status;
}

// Whether each derivative that `array` has is also that of `other`.
static bool shares_derivatives(const aj_array *array, const aj_array *other) {
    return !array || (other && array->view.storage == other->view.storage &&
                      shares_derivatives(array->gradient, other->gradient) &&
                      shares_derivatives(array->tangent, other->tangent));
}

// Those that `array` has stay where they are, since the caller may hold them.
static void take_derivatives(aj_array *array, aj_array *other) {
    aj_array **own[] = {&array->gradient, &array->tangent};
    aj_array **others[] = {&other->gradient, &other->tangent};
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        if (*own[i] && *others[i]) {
            take_derivatives(*own[i], *others[i]);
        } else if (!*own[i]) {
            *own[i] = *others[i];
            *others[i] = NULL;
        }
    }
}

aj_status aj_array_update_view(aj_array *view, aj_array *base) {
    if (view->view.storage != base->view.storage)
        return report(&view->context->environment, AJ_ERROR_ARGUMENT, NULL,
                      "the array is not a view of this base");
    int64_t offset = view_distance(&base->view, &view->view) / (int64_t)type_size(base->view.type);
    aj_array *fresh = NULL;
    aj_status status = aj_array_view(base, offset, (int)view->view.rank, view->view.shape,
                                     view->view.strides, &fresh);
    if (status == AJ_OK && !shares_derivatives(view, fresh))
        status = report(&view->context->environment, AJ_ERROR_ARGUMENT, NULL,
                        "the view has a gradient or a dual that is not its base's");
    if (status == AJ_OK && fresh)
        take_derivatives(view, fresh);
    aj_array_destroy(fresh);
    return status;
}

static void free_array(aj_array *array) {
    if (!array)
        return;
    free_array(array->gradient);
    free_array(array->tangent);
    if (!--array->view.storage->arrays)
        history_set(array->view.storage, NULL);
    storage_release(array->view.storage);
    free(array);
}

void aj_array_destroy(aj_array *array) {
    if (!array || !array->link.next)
        return;
    link_remove(&array->link);
    free_array(array);
}

aj_type aj_array_type(const aj_array *array) { return array->view.type; }
int aj_array_rank(const aj_array *array) { return (int)array->view.rank; }
const int64_t *aj_array_shape(const aj_array *array) { return array->view.shape; }
const int64_t *aj_array_strides(const aj_array *array) { return array->view.strides; }
bool aj_array_is_read_only(const aj_array *array) { return array->is_read_only; }
size_t aj_array_count(const aj_array *array) { return view_count(&array->view); }
aj_array *aj_array_grad(const aj_array *array) { return array->gradient; }
aj_array *aj_array_dual(const aj_array *array) { return array->tangent; }

// Places a gradient's layout over the memory of `given`.
static aj_status lay_over(Environment *environment, View *layout, const aj_array *given) {
    const View *view = &given->view;
    bool is_alike = view->type == layout->type && view->rank == layout->rank;
    for (uint32_t axis = 0; is_alike && axis < view->rank; axis++)
        is_alike = view->shape[axis] == layout->shape[axis] &&
                   (view->strides[axis] == layout->strides[axis] || view->shape[axis] == 1 ||
                    !view_count(view));
    if (!is_alike)
        return report(environment, AJ_ERROR_ARGUMENT, NULL,
                      "a gradient must be of %s, with the shape and the strides of its array",
                      type_name(layout->type));
    if (given->is_read_only || !(view->storage->is_borrowed || view->storage->holds_gradients))
        return report(
            environment, AJ_ERROR_ARGUMENT, NULL,
            "a gradient must be another gradient's memory, or a loan that can be written");
    layout->offset = view->offset;
    layout->storage = storage_retain(view->storage);
    return AJ_OK;
}

// `derivative` is the array's `gradient` or `tangent`. Its memory is new, unless it is `given`.
static aj_status add_derivative(aj_array *array, aj_array **derivative, const aj_array *given) {
    aj_context *context = array->context;
    View view = array->view;
    const Storage *values = view.storage;
    bool is_tangent = derivative == &array->tangent;
    if (*derivative)
        return AJ_OK;
    bool is_real = type_in(view.type, FLOATS) || holds_codes(view.type);
    const char *unfit = !is_real                                 ? "an array of integers"
                        : values->holds_tangents                 ? "a dual"
                        : values->holds_gradients && !is_tangent ? "a gradient"
                                                                 : NULL;
    if (unfit)
        return report(&context->environment, AJ_ERROR_ARGUMENT, NULL, "%s cannot have a %s", unfit,
                      is_tangent ? "dual" : "gradient");
    if (view_overlaps_itself(&view))
        return refuse_overlap(&context->environment);
    if (!lay_out_derivative(&view))
        return refuse_rank(&context->environment);
    bool is_temporary = context->device->graph && values->graph == context->device->graph;
    if (!given)
        view.storage =
            (is_temporary ? storage_create : storage_allocate)(context->device, fit_storage(&view));
    else if (lay_over(&context->environment, &view, given) != AJ_OK)
        return AJ_ERROR_ARGUMENT;
    if (view.storage) {
        view.storage->holds_gradients = values->holds_gradients || !is_tangent;
        view.storage->holds_tangents = is_tangent;
    }
    return make_array(context, view, true, derivative);
}

// An array that has both derivatives has its gradient's tangent too, or else is left as it was.
static aj_status require_derivative(aj_array *array, aj_array **derivative, const aj_array *given) {
    if (*derivative)
        return AJ_OK;
    aj_status status = add_derivative(array, derivative, given);
    if (status == AJ_OK && array->gradient && array->tangent)
        status = add_derivative(array->gradient, &array->gradient->tangent, NULL);
    if (status != AJ_OK) {
        free_array(*derivative);
        *derivative = NULL;
    }
    return status;
}

static aj_status require_gradient(aj_array *array, const aj_array *given) {
    Tape *tape = array->context->tape;
    aj_status status = tape && !array->gradient ? tape_admit_gradient(tape, &array->view) : AJ_OK;
    return status ? status : require_derivative(array, &array->gradient, given);
}

aj_status aj_array_require_grad(aj_array *array) { return require_gradient(array, NULL); }

aj_status aj_array_set_grad(aj_array *array, aj_array *gradient) {
    if (array->gradient || !gradient || gradient->context != array->context)
        return report(&array->context->environment, AJ_ERROR_ARGUMENT, NULL, "%s",
                      array->gradient ? "the array has a gradient already"
                                      : "the gradient is missing, or belongs to another context");
    return require_gradient(array, gradient);
}

aj_status aj_array_require_dual(aj_array *array) {
    return require_derivative(array, &array->tangent, NULL);
}
