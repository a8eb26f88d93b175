/* Any value as one run of bytes, for a host with the same byte order and release of accel. */
#ifndef ACCEL_COLLECTIVE_PARCEL_H
#define ACCEL_COLLECTIVE_PARCEL_H

#include "tensor/tensor.h"

/* Each returns a new handle, or NULL. The dense items of what is unpacked are views of the parcel.
 */
accel_tensor *parcel_pack(const accel_tensor *value);
accel_tensor *parcel_unpack(const accel_tensor *parcel);

#endif
