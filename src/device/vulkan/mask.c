// A mask is a list, with commas between, of names to hide, of exceptions as -NAME, and of limits as
// NAME=VALUE.

#include "device/vulkan/mask.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The least values are those that Adjoin can work with, far below what Vulkan promises.
static const struct {
    const char *name;
    uint64_t least;
} limit_table[LIMIT_COUNT] = {
    [LIMIT_WORKGROUPS] = {"maxComputeWorkGroupCount", 1},
    [LIMIT_LANES] = {"maxComputeWorkGroupInvocations", 2},
    [LIMIT_COMMON_BYTES] = {"maxComputeSharedMemorySize", 0},
    [LIMIT_PUSH_BYTES] = {"maxPushConstantsSize", 8},
    [LIMIT_RANGE] = {"maxStorageBufferRange", 256},
    [LIMIT_BUFFERS] = {"maxPerStageDescriptorStorageBuffers", 2},
    [LIMIT_ALLOCATION] = {"maxMemoryAllocationSize", 4096},
    [LIMIT_TEXELS] = {"maxTexelBufferElements", 0},
    [LIMIT_TEXEL_SOURCES] = {"maxPerStageDescriptorSampledImages", 0},
    [LIMIT_TEXEL_TARGETS] = {"maxPerStageDescriptorStorageImages", 0},
};

#define X(id, image, name, encoding, raw, channels) [FORMAT_##id] = "VK_FORMAT_" #id,
static const char *const format_names[FORMAT_COUNT] = {FORMATS(X)};
#undef X

const char *vulkan_limit_name(Limit limit) { return limit_table[limit].name; }

static bool is_named(const char *word, size_t length, const char *name) {
    return strlen(name) == length && strncmp(word, name, length) == 0;
}

// Returns whether the word names anything.
static bool hide(Mask *mask, const char *word, size_t length) {
    bool is_exception = *word == '-';
    word += is_exception, length -= is_exception;
    bool all = is_named(word, length, "all");
    Features features = 0;
    Formats formats = 0;
    for (Feature feature = 0; feature < FEATURE_COUNT; feature++)
        if (all || is_named(word, length, spirv_feature_name(feature)))
            features |= FEATURE_BIT(feature);
    for (TexelFormat format = NO_FORMAT + 1; format < FORMAT_COUNT; format++)
        if (is_named(word, length, format_names[format]))
            formats |= FORMAT_BIT(format);
    mask->features = is_exception ? mask->features & ~features : mask->features | features;
    mask->formats = is_exception ? mask->formats & ~formats : mask->formats | formats;
    return features || formats;
}

// `rest` is what follows the limit's name in its word.
static void lower_limit(Mask *mask, Limit limit, const char *rest, size_t length) {
    bool is_number = length > 1 && strspn(rest + 1, "0123456789") == length - 1;
    errno = 0;
    uint64_t value = is_number ? strtoull(rest + 1, NULL, 10) : 0;
    if (is_number && !errno && value >= limit_table[limit].least)
        mask->limits[limit] = MIN(mask->limits[limit], value);
    else
        (void)snprintf(mask->fault, sizeof(mask->fault),
                       "ADJOIN_VULKAN_MASK takes %s=N, with a whole number of at least %" PRIu64,
                       limit_table[limit].name, limit_table[limit].least);
}

static void read_word(Mask *mask, const char *word, size_t length) {
    size_t name_length = MIN(strcspn(word, "="), length);
    for (Limit limit = 0; limit < LIMIT_COUNT; limit++) {
        if (is_named(word, name_length, limit_table[limit].name)) {
            lower_limit(mask, limit, word + name_length, length - name_length);
            return;
        }
    }
    if (!hide(mask, word, length))
        (void)snprintf(mask->fault, sizeof(mask->fault),
                       "ADJOIN_VULKAN_MASK has the unknown name '%.*s'; it takes 'all', features "
                       "such as shaderInt64, and limits such as maxPushConstantsSize=128",
                       (int)MIN(length, 100), word);
}

Mask vulkan_parse_mask(const char *text) {
    static const char separators[] = ", ";
    Mask mask = {0};
    for (Limit limit = 0; limit < LIMIT_COUNT; limit++)
        mask.limits[limit] = UINT64_MAX;
    while (text && *(text += strspn(text, separators)) && !*mask.fault) {
        size_t length = strcspn(text, separators);
        read_word(&mask, text, length);
        text += length;
    }
    return mask;
}
