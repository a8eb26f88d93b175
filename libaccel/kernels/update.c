#include "kernels/update.h"

#include "kernels/parallel.h"
#include "tensor/tensor.h"

/* A moment whose gradient stays zero decays into the subnormals and sticks there, and a tiny
 * gradient's square starts there. Many processors take a hundred times as long over those, so the
 * pass runs in the mode that makes them zero. */
#if defined(__x86_64__)
#include <xmmintrin.h>

enum { FLUSH_SUBNORMALS = 1 << 15 | 1 << 6 }; /* MXCSR's FTZ and DAZ */

static unsigned get_float_mode(void)
{
    return _mm_getcsr();
}

static void set_float_mode(unsigned mode)
{
    _mm_setcsr(mode);
}
#else
enum { FLUSH_SUBNORMALS = 1 << 24 }; /* FPCR's FZ */

static unsigned get_float_mode(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return (unsigned)mode;
}

static void set_float_mode(unsigned mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)mode) : "memory");
}
#endif

static void run_piece(void *argument, int64_t begin, int64_t end)
{
    const struct update_pass *pass = argument;
    unsigned mode = get_float_mode();
    set_float_mode(mode | FLUSH_SUBNORMALS);
    ISA_BEST(update_loops)->run[pass->dtype](pass, begin, end);
    set_float_mode(mode);
}

void update_run(const struct update_step *step)
{
    enum { GRAIN = 1 << 14 };
    struct update_pass pass = {.rule = step->rule,
                               .dtype = step->to->dtype,
                               .to = step->to->data,
                               .from = step->from->data,
                               .gradient = step->gradient->data,
                               .constants = step->constants};
    for (int i = 0; i < (int)step->rule; i++)
        pass.moments[i] = step->moments[i]->data;
    parallel_for(step->to->device, step->to->elements, GRAIN, run_piece, &pass);
}
