#include "device/hip/driver.h"

#include "base/foreign.h"
#include "base/os.h"

enum { OLDEST_MAJOR = 6 };

static void *open_library(void) {
    static const char *const names[] = {"libamdhip64.so.7", "libamdhip64.so.6",
                                        "/opt/rocm/lib/libamdhip64.so", "libamdhip64.so.5"};
    void *library = NULL;
    for (size_t i = 0; i < COUNT_OF(names) && !library; i++)
        library = os_open_library(names[i]);
    return library;
}

// Returns the name of one that is missing, or NULL.
static const char *find_functions(CudaDriver *shared, HipDriver *own, void *library) {
    const char *missing = NULL;
#define FIND(entry, name)                                                                          \
    (entry) = (__typeof__(entry))os_find_function(library, "hip" #name);                           \
    missing = (entry) ? missing : "hip" #name;
#define X(ours, theirs) FIND(shared->ours, theirs)
    HIP_SHARED_FUNCTIONS(X)
#undef X
#define X(ours, theirs, parameters) FIND(own->ours, theirs)
    HIP_OWN_FUNCTIONS(X)
#undef X
    FIND(own->GetErrorName, GetErrorName)
#undef FIND
    return missing;
}

bool hip_open_driver(CudaDriver *shared, HipDriver *own) {
    static const char install[] = "install ROCm 6 or later (its package is hip-runtime-amd)";
    const char *chosen = os_variable("ADJOIN_HIP");
    if (foreign_is_torn())
        return cuda_give_up(shared, TORN_BY_FORK);
    void *library = chosen ? os_open_library(chosen) : open_library();
    if (!library && chosen)
        return cuda_give_up(shared, "ADJOIN_HIP names '%s', which cannot be opened", chosen);
    if (!library)
        return cuda_give_up(shared, "libamdhip64 was not found; %s", install);
    const char *missing = find_functions(shared, own, library);
    if (missing)
        return cuda_give_up(shared, "%s lacks %s; %s", os_library_path(library), missing, install);

    static DriverOwner owner;
    if (!foreign_claim_driver(&owner))
        return cuda_give_up(shared, FORKED_DRIVER);
    CudaResult result = shared->Init(0);
    if (result == CUDA_OK)
        result = shared->DriverGetVersion(&shared->version);
    if (result == CUDA_OK && shared->version < OLDEST_MAJOR * HIP_MAJOR)
        return cuda_give_up(shared, "HIP %d.%d is too old; %s", shared->version / HIP_MAJOR,
                            shared->version % HIP_MAJOR / HIP_MINOR, install);
    if (result == CUDA_OK)
        result = shared->DeviceGetCount(&shared->devices);
    if (result == CUDA_NO_DEVICE || result == HIP_INVALID_DEVICE ||
        (result == CUDA_OK && shared->devices == 0))
        return cuda_give_up(shared, "HIP found no GPU; this user may lack access to /dev/kfd, or "
                                    "HIP_VISIBLE_DEVICES may hide it");
    if (result != CUDA_OK)
        return cuda_give_up(shared, "HIP did not start (%s); see what rocminfo says",
                            own->GetErrorName(result));
    return true;
}
