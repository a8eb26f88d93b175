/* Matrix products through oneDNN, which is loaded when first asked for one. */
#ifndef ACCEL_KERNELS_ONEDNN_H
#define ACCEL_KERNELS_ONEDNN_H

#include "kernels/product.h"

/* Does a float32 product on the calling thread alone. False, with c unspecified, if the library is
 * missing, turned off or cannot take these strides. */
bool onednn_multiply(const struct product *product);

#endif
