/* accel._core. Its types are static, so a process has one instance of it. */
#include "python/src/arguments.h"
#include "python/src/channel.h"
#include "python/src/compute.h"
#include "python/src/context.h"
#include "python/src/debug.h"
#include "python/src/device_scope.h"
#include "python/src/dmabuf.h"
#include "python/src/errors.h"
#include "python/src/foreign.h"
#include "python/src/gpu.h"
#include "python/src/group.h"
#include "python/src/numa.h"
#include "python/src/profile.h"
#include "python/src/service.h"
#include "python/src/tensor.h"
#include "python/src/views.h"

static struct PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "accel._core",
    .m_doc = "The binding of libaccel. Import accel instead.",
    .m_size = -1,
};

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
    PyObject *module = PyModule_Create(&definition);
    if (module && (arguments_init() < 0 || errors_add_to_module(module) < 0 ||
                   resource_add_to_module(module) < 0 || context_add_to_module(module) < 0 ||
                   tensor_add_to_module(module) < 0 || views_init() < 0 || foreign_init() < 0 ||
                   channel_add_to_module(module) < 0 || server_add_to_module(module) < 0 ||
                   client_add_to_module(module) < 0 || compute_add_to_module(module) < 0 ||
                   gpu_add_to_module(module) < 0 || device_scope_add_to_module(module) < 0 ||
                   dmabuf_add_to_module(module) < 0 || profile_add_to_module(module) < 0 ||
                   numa_add_methods() < 0 || debug_add_to_module(module) < 0 ||
                   group_add_to_module(module) < 0 ||
                   PyModule_AddStringConstant(module, "__version__", accel_version()) < 0))
        Py_CLEAR(module);
    return module;
}
