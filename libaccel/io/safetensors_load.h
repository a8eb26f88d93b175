/* Loading safetensors files, beyond <accel/file.h>. */
#ifndef ACCEL_IO_SAFETENSORS_LOAD_H
#define ACCEL_IO_SAFETENSORS_LOAD_H

#include <accel/status.h>

/* How many bytes of blocks accel_safetensors_load() would take, by the headers alone. */
accel_status safetensors_measure(const char *path, uint64_t *bytes);

#endif
