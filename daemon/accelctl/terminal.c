#include "daemon/accelctl/terminal.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"

/* The alternate screen, with no cursor and no wrapping of long lines; and the reverse. */
#define TAKE_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define GIVE_SCREEN_BACK "\033[?7h\033[?25h\033[?1049l"

bool terminal_is_usable(void)
{
    const char *kind = getenv("TERM");
    return isatty(STDOUT_FILENO) && kind && strcmp(kind, "dumb") != 0;
}

static void take(struct terminal *terminal)
{
    terminal->has_keys = tcgetattr(STDIN_FILENO, &terminal->before) == 0;
    if (terminal->has_keys) {
        struct termios raw = terminal->before;
        raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        raw.c_cc[VMIN] = 1;
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    }
    fputs(TAKE_SCREEN, stdout);
}

static void give_back(const struct terminal *terminal)
{
    fputs(GIVE_SCREEN_BACK, stdout);
    fflush(stdout);
    if (terminal->has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &terminal->before);
}

accel_status terminal_enter(struct terminal *terminal)
{
    static const int handled[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_LENGTH(handled); i++)
        sigaddset(&signals, handled[i]);
    terminal->signals = signalfd(-1, &signals, SFD_CLOEXEC);
    if (terminal->signals < 0)
        return fail_errno("cannot watch for signals");
    sigprocmask(SIG_BLOCK, &signals, NULL);
    setvbuf(stdout, NULL, _IOFBF, 0); /* a frame that arrives line by line flickers */
    take(terminal);
    return ACCEL_OK;
}

void terminal_leave(struct terminal *terminal)
{
    give_back(terminal);
    close_fd(&terminal->signals);
}

struct screen terminal_begin_frame(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row == 0 || size.ws_col == 0)
        size = (struct winsize){.ws_row = 24, .ws_col = 80};
    fputs("\033[H\033[K", stdout);
    /* A newline on the last line would scroll the first away. */
    return (struct screen){size.ws_col, size.ws_row - 1U, true};
}

void terminal_end_frame(void)
{
    fputs("\033[J", stdout);
    fflush(stdout);
}

static enum terminal_event take_signal(struct terminal *terminal)
{
    struct signalfd_siginfo signal;
    if (read(terminal->signals, &signal, sizeof signal) != sizeof signal ||
        signal.ssi_signo == SIGWINCH)
        return TERMINAL_REDRAW;
    if (signal.ssi_signo != SIGTSTP)
        return TERMINAL_QUIT;
    give_back(terminal);
    raise(SIGSTOP);
    take(terminal);
    return TERMINAL_REDRAW;
}

enum terminal_event terminal_wait(struct terminal *terminal, int64_t deadline)
{
    struct pollfd sources[] = {{terminal->signals, POLLIN, 0},
                               {terminal->has_keys ? STDIN_FILENO : -1, POLLIN, 0}};
    int ready = poll(sources, ARRAY_LENGTH(sources), clock_poll_timeout(deadline));
    if (ready == 0)
        return TERMINAL_TIME_IS_UP;
    if (sources[0].revents)
        return take_signal(terminal);
    char key = 0;
    if (sources[1].revents && read(STDIN_FILENO, &key, 1) != 1)
        return TERMINAL_QUIT;
    return key == 'q' || key == 'Q' ? TERMINAL_QUIT : TERMINAL_REDRAW;
}
