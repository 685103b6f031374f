// Lists the devices, and opens one by name.

#include <stdlib.h>
#include <string.h>

#include "base/foreign.h"
#include "runtime/context.h"

static const DeviceKind *const kinds[] = {&cpu_device, &interp_device, &vulkan_device, &cuda_device,
                                          &hip_device};

static void list_all(void *data) {
    aj_context *context = data;
    DeviceList list = {0};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        kinds[i]->list(&context->arena, &list);
    context->devices = list;
}

aj_status aj_list_devices(aj_context *context, const aj_device_info **devices, size_t *count) {
    foreign_begin(FOREIGN_STARTING);
    aj_status status = context->devices.count ? AJ_OK : run_guarded(context, list_all, context);
    foreign_end(FOREIGN_STARTING);
    *devices = context->devices.items;
    *count = context->devices.count;
    return status;
}

bool is_family(const char *name, const char *family) {
    return strcspn(name, ":") == strlen(family) && !strncmp(name, family, strlen(family));
}

// The host's own devices start nothing as they open, and so wait for nobody.
static aj_status open_kind(aj_context *context, const DeviceKind *kind, DeviceOptions options) {
    bool has_driver = kind != &cpu_device && kind != &interp_device;
    Device *device = NULL;
    if (has_driver)
        foreign_begin(FOREIGN_STARTING);
    aj_status status = kind->open(&context->environment, options, &device);
    if (has_driver)
        foreign_end(FOREIGN_STARTING);
    if (status != AJ_OK)
        return status;
    context->device = device;
    device->cache = &context->cache;
    context->device_info =
        (aj_device_info){device->name, device->description, true, device->is_gpu};
    return AJ_OK;
}

static aj_status refuse_second_device(aj_context *context) {
    return report(&context->environment, AJ_ERROR_USAGE, NULL,
                  "the context already has the device %s", context->device->name);
}

static aj_status open_named(aj_context *context, const char *name, bool is_for_loading) {
    Environment *environment = &context->environment;
    if (context->device)
        return refuse_second_device(context);
    DeviceOptions options = {
        .index = -1, .threads = context->threads, .is_for_loading = is_for_loading};
    const char *colon = strchr(name, ':');
    if (colon) {
        size_t digits = strspn(colon + 1, "0123456789");
        if (digits == 0 || digits > 6 || colon[1 + digits])
            return report(environment, AJ_ERROR_USAGE, NULL,
                          "the device '%s' needs a number after the colon", name);
        options.index = (int)strtol(colon + 1, NULL, 10);
    }
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (is_family(name, kinds[i]->name))
            return open_kind(context, kinds[i], options);
    return report(environment, AJ_ERROR_USAGE, NULL,
                  "there is no device '%s'; this build has cpu, interp, vulkan, cuda and hip",
                  name);
}

aj_status aj_open_device(aj_context *context, const char *name) {
    return open_named(context, name, false);
}

aj_status open_device_for_loading(aj_context *context, const char *kind) {
    return open_named(context, kind, true);
}

aj_status aj_open_vulkan(aj_context *context, const aj_vulkan_device *device) {
    if (context->device)
        return refuse_second_device(context);
    if (!device)
        return misuse(context, "the Vulkan device is missing");
    return open_kind(context, &vulkan_device, (DeviceOptions){.lent = device});
}

const aj_device_info *aj_device(const aj_context *context) {
    return context->device ? &context->device_info : NULL;
}

aj_status need_device(aj_context *context) {
    return context->device ? AJ_OK : aj_open_device(context, "cpu");
}

void settle_device(aj_context *context) {
    if (context->device->kind->settle)
        context->device->kind->settle(context->device, &context->scratch);
}
