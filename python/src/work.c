#include "python/src/work.h"

#include "python/src/gpu.h"

enum { MULTIPLICATIONS_PER_ELEMENT = 8 }; /* a product's are that much cheaper */

double work_done;

double work_of(const accel_tensor *tensor)
{
    return accel_tensor_dtype(tensor) == ACCEL_VARIANT ? LARGE_WORK
                                                       : (double)accel_tensor_elements(tensor);
}

double work_of_update(const accel_tensor *tensor)
{
    return is_on_gpu(tensor) ? LARGE_WORK : work_of(tensor);
}

double work_of_broadcast(size_t count, accel_tensor *const *tensors)
{
    int64_t lengths[ACCEL_MAX_RANK]; /* last axis first */
    int rank = 0;
    for (size_t i = 0; i < count; i++) {
        int ndim = tensors[i] ? accel_tensor_ndim(tensors[i]) : 0;
        for (int back = 0; back < ndim; back++) {
            int64_t length = accel_tensor_shape(tensors[i])[ndim - 1 - back];
            if (back == rank)
                lengths[rank++] = length;
            else if (length > lengths[back])
                lengths[back] = length;
        }
    }
    double work = 1;
    for (int axis = 0; axis < rank; axis++)
        work *= (double)lengths[axis];
    return work;
}

/* Too high where both have batch axes, which does no harm. */
double work_of_product(const accel_tensor *a, const accel_tensor *b)
{
    int ndim = accel_tensor_ndim(a);
    double inner = ndim > 0 ? (double)accel_tensor_shape(a)[ndim - 1] : 0;
    double results = inner > 0 ? work_of(a) / inner * work_of(b) / inner : 0;
    return work_of(a) + work_of(b) + results * (1 + inner / MULTIPLICATIONS_PER_ELEMENT);
}
