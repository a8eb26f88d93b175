/* Taking over the terminal for a display that is redrawn, and giving it back as it was. */
#ifndef ACCELCTL_TERMINAL_H
#define ACCELCTL_TERMINAL_H

#include <termios.h>

#include "daemon/accelctl/screen.h"

struct terminal {
    int signals;
    bool has_keys;
    struct termios before;
};

/* Whether the standard output is a terminal that obeys control sequences. */
bool terminal_is_usable(void);

/* Unless it fails, terminal_leave() must follow. Until then, the signals that would end or suspend
 * the process take effect only in terminal_wait(). */
accel_status terminal_enter(struct terminal *terminal);
void terminal_leave(struct terminal *terminal);

/* Between these, the caller draws a screen of the size that it is given. */
struct screen terminal_begin_frame(void);
void terminal_end_frame(void);

enum terminal_event { TERMINAL_TIME_IS_UP, TERMINAL_REDRAW, TERMINAL_QUIT };

enum terminal_event terminal_wait(struct terminal *terminal, int64_t deadline);

#endif
