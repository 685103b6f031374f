#include "extension.h"

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "adjoin._core", .m_size = -1};

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module &&
        (PyModule_AddStringConstant(module, "VERSION", AJ_VERSION) < 0 ||
         !add_context_type(module) || !add_array_type(module) || !add_kernel_type(module) ||
         !add_tape_functions(module) || !add_trial_functions(module) || !add_graph_type(module) ||
         !add_dlpack_functions(module) || !add_sharing_functions(module) ||
         !add_tensor_functions(module) || !add_recording_type(module)))
        Py_CLEAR(module);
    return module;
}
