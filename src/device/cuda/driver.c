#include "device/cuda/driver.h"

#include <stdio.h>
#include <string.h>

#include "base/foreign.h"
#include "base/os.h"

bool cuda_give_up(CudaDriver *driver, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(driver->failure, sizeof(driver->failure), format, arguments);
    va_end(arguments);
    return false;
}

// They came with CUDA 11.4 and 12.
static bool is_optional(const char *name) {
    return !strcmp(name, "GraphInstantiateWithFlags") || !strcmp(name, "TensorMapEncodeTiled");
}

// Returns the name of one that is missing, or NULL.
static const char *find_functions(CudaDriver *driver, void *library) {
    const char *missing = NULL;
// NOLINTBEGIN(bugprone-macro-parentheses): the parameters are part of a type.
#define X(name, version, parameters)                                                               \
    driver->name = (CudaResult(*) parameters)os_find_function(library, "cu" #name #version);       \
    missing = driver->name || is_optional(#name) ? missing : "cu" #name #version;
    CUDA_FUNCTIONS(X)
#undef X
    // NOLINTEND(bugprone-macro-parentheses)
    return missing;
}

bool cuda_open_driver(CudaDriver *driver) {
    static const char install[] = "install NVIDIA's driver (on Debian, nvidia-driver and libcuda1)";
    const char *chosen = os_variable("ADJOIN_CUDA");
    const char *name = chosen ? chosen : "libcuda.so.1";
    if (foreign_is_torn())
        return cuda_give_up(driver, TORN_BY_FORK);
    void *library = os_open_library(name);
    if (!library && chosen)
        return cuda_give_up(driver, "ADJOIN_CUDA names '%s', which cannot be opened", chosen);
    if (!library)
        return cuda_give_up(driver, "libcuda.so.1 was not found; %s", install);
    const char *missing = find_functions(driver, library);
    if (missing)
        return cuda_give_up(driver, "%s lacks %s; install a driver for CUDA 11 or later", name,
                            missing);

    static DriverOwner owner;
    if (!foreign_claim_driver(&owner))
        return cuda_give_up(driver, FORKED_DRIVER);
    CudaResult result = driver->Init(0);
    if (result == CUDA_OK)
        result = driver->DriverGetVersion(&driver->version);
    if (result == CUDA_OK)
        result = driver->DeviceGetCount(&driver->devices);
    if (result == CUDA_STUB_LIBRARY)
        return cuda_give_up(driver, "%s is the toolkit's stub; %s", name, install);
    if (result == CUDA_NO_DEVICE || (result == CUDA_OK && driver->devices == 0))
        return cuda_give_up(driver,
                            "NVIDIA's driver found no GPU, or CUDA_VISIBLE_DEVICES hides it");
    if (result != CUDA_OK)
        return cuda_give_up(driver, "NVIDIA's driver did not start (%s); see what nvidia-smi says",
                            cuda_result_name(driver, result));
    return true;
}

const char *cuda_result_name(const CudaDriver *driver, CudaResult result) {
    const char *name = NULL;
    return driver->GetErrorName(result, &name) == CUDA_OK && name ? name : "an unknown error";
}
