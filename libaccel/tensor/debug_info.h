/* What a snapshot of debug info has in it. */
#ifndef ACCEL_TENSOR_DEBUG_INFO_H
#define ACCEL_TENSOR_DEBUG_INFO_H

#include "tensor/holders.h"

struct node_share {
    int node;
    uint64_t bytes;
};

struct accel_debug_info {
    accel_dtype dtype;
    accel_layout layout;
    accel_status status;
    accel_pin_state pin_state;
    int ndim;
    int64_t shape[ACCEL_MAX_RANK], strides[ACCEL_MAX_RANK]; /* the tensor's */
    int64_t dims[ACCEL_MAX_RANK];
    int axes[ACCEL_MAX_RANK];
    uint64_t storage_id, logical_bytes, reserved_bytes, padding_bytes, page_size;
    bool is_on_gpu;
    char *device;
    struct node_share *nodes;
    size_t node_count;
    struct holders holders;
    char *text;
};

/* Makes the text from the rest. */
accel_status debug_info_write_text(accel_debug_info *info);

#endif
