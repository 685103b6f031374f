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

static bool has_kind(const char *name, const char *kind) {
    return strcspn(name, ":") == strlen(kind) && !strncmp(name, kind, strlen(kind));
}

// The host's own devices start nothing as they open, and so wait for nobody.
static aj_status open_kind(const DeviceKind *kind, Environment *environment, DeviceOptions options,
                           Device **device) {
    if (kind == &cpu_device || kind == &interp_device)
        return kind->open(environment, options, device);
    foreign_begin(FOREIGN_STARTING);
    aj_status status = kind->open(environment, options, device);
    foreign_end(FOREIGN_STARTING);
    return status;
}

aj_status aj_open_device(aj_context *context, const char *name) {
    Environment *environment = &context->environment;
    if (context->device)
        return report(environment, AJ_ERROR_USAGE, NULL, "the context already has the device %s",
                      context->device->name);
    DeviceOptions options = {.index = -1, .threads = context->threads};
    const char *colon = strchr(name, ':');
    if (colon) {
        size_t digits = strspn(colon + 1, "0123456789");
        if (digits == 0 || digits > 6 || colon[1 + digits])
            return report(environment, AJ_ERROR_USAGE, NULL,
                          "the device '%s' needs a number after the colon", name);
        options.index = (int)strtol(colon + 1, NULL, 10);
    }
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!has_kind(name, kinds[i]->name))
            continue;
        Device *device = NULL;
        aj_status status = open_kind(kinds[i], environment, options, &device);
        if (status == AJ_OK) {
            context->device = device;
            device->cache = &context->cache;
            context->device_info =
                (aj_device_info){device->name, device->description, true, device->is_gpu};
        }
        return status;
    }
    return report(environment, AJ_ERROR_USAGE, NULL,
                  "there is no device '%s'; this build has cpu, interp, vulkan, cuda and hip",
                  name);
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
