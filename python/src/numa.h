/* Context.nearest() and Tensor.move(). */
#ifndef ACCEL_PYTHON_NUMA_H
#define ACCEL_PYTHON_NUMA_H

int numa_add_methods(void);

#endif
