#include "python/src/numa.h"

#include "python/src/arguments.h"
#include "python/src/compute.h"
#include "python/src/context.h"
#include "python/src/errors.h"
#include "python/src/gpu.h"
#include "python/src/tensor.h"

#include <accel/dlpack.h>
#include <accel/numa.h>
#include <accel/private/binding.h>

enum { DEVICE, CPU, NIC, PCI, KINDS };

/* NULL on failure, which may have set an exception already. */
static const accel_device *find_nearest(accel_context *context, PyObject *const given[KINDS])
{
    if (is_given(given[DEVICE])) {
        const accel_device *device = parse_device(context, given[DEVICE]);
        return device ? accel_device_nearest(device) : NULL;
    }
    if (is_given(given[CPU])) {
        uint64_t cpu = 0;
        return parse_count(given[CPU], "cpu", UINT_MAX, &cpu) == 0
                   ? accel_device_nearest_to_cpu(context, (unsigned)cpu)
                   : NULL;
    }
    const bool is_nic = is_given(given[NIC]);
    const char *text = parse_text(given[is_nic ? NIC : PCI], is_nic ? "nic" : "pci");
    if (!text)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread(); /* it reads sysfs */
    const accel_device *node = is_nic ? accel_device_nearest_to_nic(context, text)
                                      : accel_device_nearest_to_pci(context, text);
    PyEval_RestoreThread(thread);
    return node;
}

static PyObject *context_nearest(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                                 PyObject *kwnames)
{
    static const struct signature signature = {"nearest", 0, 1, {"device", "cpu", "nic", "pci"}};
    PyObject *given[KINDS] = {0};
    if (parse_arguments(&signature, args, nargs, kwnames, given) < 0)
        return NULL;
    int count = 0;
    for (int kind = 0; kind < KINDS; kind++)
        count += is_given(given[kind]);
    if (count != 1)
        return PyErr_Format(PyExc_TypeError, "nearest() takes one of device, cpu, nic and pci");
    accel_context *context = resource_enter(self);
    if (!context)
        return NULL;
    const accel_device *node = find_nearest(context, given);
    PyObject *name = node ? PyUnicode_FromString(accel_device_name(node)) : raise_last_error();
    resource_leave(self);
    return name;
}

/* The copy keeps the GIL, since other threads must not see a handle while it is mutated. */
static PyObject *tensor_move(PyObject *self, PyObject *name)
{
    accel_tensor *handle = tensor_unwrap(self);
    if (!handle)
        return NULL;
    tensor_pin(self);
    const accel_device *own = accel_tensor_device(handle);
    const accel_device *device = parse_device(accel_device_context(own), name);
    bool is_ready = device && gpu_wait_to_copy(handle, device) == 0;
    tensor_unpin(self);
    handle = is_ready ? tensor_unwrap_mutable(self) : NULL;
    if (!handle)
        return NULL;
    if (accel_tensor_move(handle, device) == ACCEL_OK)
        Py_RETURN_NONE;
    return accel_dlpack_has_writers(handle) ? raise_last_error_as(PyExc_BufferError)
                                            : raise_last_error();
}

static PyMethodDef context_methods[] = {
    {"nearest", AS_METHOD(context_nearest), METH_FAST,
     "nearest($self, /, device=None, *, cpu=None, nic=None, pci=None)\n--\n\n"
     "The node that is nearest to a GPU, a CPU's number, a network interface or a PCI address."},
    {0},
};

static PyMethodDef tensor_methods[] = {
    {"move", tensor_move, METH_O,
     "move($self, device, /)\n--\n\n"
     "Make this object hold its values on that device. Other holders keep the old storage.\n\n"
     "BufferError if it has a writable view. No tape records it."},
    {0},
};

int numa_add_methods(void)
{
    return add_methods(&ContextType, context_methods) < 0
               ? -1
               : add_methods(&TensorType, tensor_methods);
}
