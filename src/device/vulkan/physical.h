// What a physical device offers, and the creation of a logical device that has just that.

#pragma once

#include "device/vulkan/instance.h"
#include "device/vulkan/mask.h"

enum {
    MOST_PHYSICAL_DEVICES = 64,
    MOST_DESCRIPTORS = 1024, // of one kind, for one task
};

typedef struct Physical {
    VkPhysicalDevice handle;
    char description[320];
    const char *lack; // what it would need to be usable, or NULL
    uint32_t preference;
    uint32_t queue_family;
    uint64_t limits[LIMIT_COUNT];
    uint64_t piece_size;     // of memory that one allocation cannot hold; a power of two
    uint32_t timestamp_bits; // zero if its queue has no clock
    uint32_t most_subgroups; // in a workgroup whose subgroups' size is pinned; else zero
    double tick_seconds;
    bool is_starved; // memory ran out, so it may have features that are not listed here
    bool is_gpu;
    bool cuts_loops_short;
    SpirvDevice spirv;
    VkPhysicalDeviceMemoryProperties memory;
} Physical;

// Fills in up to MOST_PHYSICAL_DEVICES handles, in the loader's order, and returns how many.
uint32_t vulkan_find_physical(const Instance *instance, VkPhysicalDevice *handles);

Physical vulkan_describe_physical(const Instance *instance, VkPhysicalDevice handle,
                                  const Mask *mask);

// Gives a device this family, unless it cannot compute.
bool vulkan_take_queue_family(const Instance *instance, Physical *physical, uint32_t family);

extern const VkFormat vulkan_formats[FORMAT_COUNT];

// ---- features.c

// Those that a device has, and that the mask leaves of use. It sets `physical->is_starved`.
Features vulkan_find_features(const Instance *instance, Physical *physical,
                              const VkPhysicalDeviceVulkan11Properties *v11,
                              const VkPhysicalDeviceVulkan12Properties *v12, const Mask *mask);

// Enables the features in `physical->spirv`, and no others.
VkResult vulkan_create_logical(const Instance *instance, const Physical *physical,
                               VkDevice *device);

// Of the features that a device is created with, those that this does not enable.
Features vulkan_disabled_features(const VkDeviceCreateInfo *info, uint32_t version);

// ---- matrices.c

// Fills in `physical->spirv.matrices`, once its features are known.
void vulkan_list_matrices(const Instance *instance, Physical *physical);
