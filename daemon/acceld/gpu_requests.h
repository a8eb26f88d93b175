/* The requests that concern GPU segments. They answer as those in requests.c do. */
#ifndef ACCELD_GPU_REQUESTS_H
#define ACCELD_GPU_REQUESTS_H

#include "daemon/acceld/requests.h"

/* ACCEL_MSG_GROW and ACCEL_MSG_RESERVE, for a GPU's pool. */
accel_status gpu_grow(struct service *service, struct session *session);
accel_status gpu_reserve(struct service *service, struct session *session);

accel_status gpu_number(struct service *service, struct session *session);
accel_status gpu_fetch(struct service *service, struct session *session);
accel_status gpu_restore(struct service *service, struct session *session);
accel_status gpu_recall(struct service *service, struct session *session);
accel_status gpu_unreserve(struct service *service, struct session *session);
accel_status gpu_quarantine_block(struct service *service, struct session *session);

#endif
