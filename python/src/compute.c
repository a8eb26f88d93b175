#include "python/src/compute.h"

void compute_fill_slots(PyTypeObject *type)
{
}

int compute_add_to_module(PyObject *module)
{
    return 0;
}
