// The loader unloads its drivers along with the last instance, and drivers do not all survive
// being loaded over and over. So the process has one plain instance, which is never destroyed. A
// device that validates has another to itself, so that it hears only of its own mistakes, and
// leaves it to the next such device.

#include "device/vulkan/instance.h"

#include <stdio.h>

#include "base/foreign.h"
#include "base/os.h"

static const char *const validation_layer = "VK_LAYER_KHRONOS_validation";

static _Atomic(VkInstance) plain_instance, idle_validating_instance;

#define FIND(instance, name)                                                                       \
    ((PFN_vk##name)(instance)->GetInstanceProcAddr((instance)->handle, "vk" #name))

// ---- Messages from the validation layer

static void lock(Complaints *complaints) {
    while (atomic_exchange(&complaints->is_locked, true)) {
    }
}

static void unlock(Complaints *complaints) { atomic_store(&complaints->is_locked, false); }

static VKAPI_ATTR VkBool32 VKAPI_CALL hear(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                                           VkDebugUtilsMessageTypeFlagsEXT types,
                                           const VkDebugUtilsMessengerCallbackDataEXT *message,
                                           void *user) {
    (void)severity;
    const char *rule = message->pMessageIdName ? message->pMessageIdName : "";
    // The loader and the drivers use this channel too, to remark on hardware that we do not use.
    if (types == VK_DEBUG_UTILS_MESSAGE_TYPE_GENERAL_BIT_EXT || !user)
        return VK_FALSE;
    Complaints *complaints = user;
    lock(complaints);
    if (complaints->count++ == 0)
        (void)snprintf(complaints->first, sizeof(complaints->first), "%s: %s", rule,
                       message->pMessage);
    unlock(complaints);
    return VK_FALSE;
}

bool vulkan_take_complaint(Instance *instance, char *text, size_t size) {
    Complaints *complaints = &instance->complaints;
    if (!instance->validates)
        return false;
    lock(complaints);
    bool has_complained = complaints->count > 0;
    if (has_complained)
        (void)snprintf(text, size, "%s", complaints->first);
    complaints->count = 0;
    unlock(complaints);
    return has_complained;
}

// ---- Instances

static const char *explain_failure(VkResult result) {
    switch (result) {
    case VK_SUCCESS:
        return NULL;
    case VK_ERROR_LAYER_NOT_PRESENT:
    case VK_ERROR_EXTENSION_NOT_PRESENT:
        return "ADJOIN_VULKAN_VALIDATE is set, but the validation layer was not found; install "
               "vulkan-validationlayers";
    case VK_ERROR_OUT_OF_HOST_MEMORY:
        return "the Vulkan loader ran out of memory";
    default:
        return "no Vulkan driver was found; install your GPU's, or mesa-vulkan-drivers";
    }
}

static const char *create(Instance *instance, VkInstanceCreateInfo info) {
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .pEngineName = "Adjoin",
                                     .apiVersion = instance->version};
    info.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO;
    info.pApplicationInfo = &application;
    VkInstance handle = VK_NULL_HANDLE;
    const char *failure = explain_failure(FIND(instance, CreateInstance)(&info, NULL, &handle));
    if (!failure)
        instance->handle = handle;
    return failure;
}

static const char *share_plain_instance(Instance *instance) {
    VkInstance shared = atomic_load(&plain_instance);
    if (!shared) {
        const char *failure = create(instance, (VkInstanceCreateInfo){0});
        if (failure || atomic_compare_exchange_strong(&plain_instance, &shared, instance->handle))
            return failure;
        FIND(instance, DestroyInstance)(instance->handle, NULL); // another thread was first
    }
    instance->handle = shared;
    return NULL;
}

static const char *take_validating_instance(Instance *instance) {
    VkDebugUtilsMessengerCreateInfoEXT messenger = {
        .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
        .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                           VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_GENERAL_BIT_EXT |
                       VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT |
                       VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
        .pfnUserCallback = hear};
    VkValidationFeatureEnableEXT synchronisation =
        VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
    VkValidationFeaturesEXT checks = {.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                      .pNext = &messenger, // or the layer would print
                                      .enabledValidationFeatureCount = 1,
                                      .pEnabledValidationFeatures = &synchronisation};
    // Every version of the layer provides both.
    const char *const extensions[] = {VK_EXT_DEBUG_UTILS_EXTENSION_NAME,
                                      VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
    VkInstance idle = atomic_exchange(&idle_validating_instance, VK_NULL_HANDLE);
    instance->handle = idle;
    const char *failure =
        idle
            ? NULL
            : create(instance, (VkInstanceCreateInfo){.pNext = &checks,
                                                      .enabledLayerCount = 1,
                                                      .ppEnabledLayerNames = &validation_layer,
                                                      .enabledExtensionCount = COUNT_OF(extensions),
                                                      .ppEnabledExtensionNames = extensions});
    if (failure)
        return failure;
    instance->validates = true;
    messenger.pUserData = &instance->complaints;
    return explain_failure(FIND(instance, CreateDebugUtilsMessengerEXT)(
        instance->handle, &messenger, NULL, &instance->messenger));
}

const char *vulkan_open_instance(Instance *instance, bool validate) {
    if (foreign_is_torn())
        return TORN_BY_FORK;
    void *loader = os_open_library("libvulkan.so.1");
    if (loader)
        instance->GetInstanceProcAddr =
            (PFN_vkGetInstanceProcAddr)os_find_function(loader, "vkGetInstanceProcAddr");
    if (!instance->GetInstanceProcAddr)
        return "the Vulkan loader was not found; install libvulkan1";

    static DriverOwner owner;
    if (!foreign_claim_driver(&owner))
        return FORKED_DRIVER;
    uint32_t version = VK_API_VERSION_1_0;
    PFN_vkEnumerateInstanceVersion get_version = FIND(instance, EnumerateInstanceVersion);
    if (!get_version || get_version(&version) != VK_SUCCESS || version < VK_API_VERSION_1_2)
        return "the Vulkan loader is older than 1.2; upgrade libvulkan1";

    instance->version = VK_API_VERSION_1_3; // devices of 1.2 are still listed
    const char *failure = share_plain_instance(instance);
    if (!failure && validate)
        failure = take_validating_instance(instance);
    if (!failure && vulkan_load_instance(instance))
        failure = "the Vulkan loader lacks a function of 1.2; upgrade libvulkan1";
    return failure;
}

const char *vulkan_load_instance(Instance *instance) {
    const char *missing = NULL;
#define LOAD(name) missing = (instance->name = FIND(instance, name)) ? missing : "vk" #name;
    INSTANCE_FUNCTIONS(LOAD)
#undef LOAD
    return missing;
}

void vulkan_close_instance(Instance *instance) {
    if (!instance->validates)
        return;
    FIND(instance, DestroyDebugUtilsMessengerEXT)(instance->handle, instance->messenger, NULL);
    VkInstance none = VK_NULL_HANDLE;
    if (!atomic_compare_exchange_strong(&idle_validating_instance, &none, instance->handle))
        FIND(instance, DestroyInstance)(instance->handle, NULL);
}
