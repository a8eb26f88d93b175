/* A sample's tables as text for people. */
#ifndef ACCELCTL_SCREEN_H
#define ACCELCTL_SCREEN_H

#include "daemon/accelctl/sample.h"

struct screen {
    int columns;
    size_t lines;     /* it stays within these by leaving out the rows with the least memory */
    bool is_terminal; /* so it may use its control sequences */
};

/* If whole tables do not fit, it names them on one more line, with no newline. */
accel_status screen_draw(const struct screen *screen, const struct sample *sample);

#endif
