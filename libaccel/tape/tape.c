/* A tape's life, and what goes onto it. */
#include "tape/tape.h"

#include <stdlib.h>

#include "domain/context.h"
#include "tensor/hook.h"
#include "tensor/padded.h"

THREAD_LOCAL unsigned tape_recording;

static accel_tape *recording_tapes; /* of all threads; under the graph's lock */

static void start_recording(accel_tape *tape)
{
    tape->recorder = graph_thread;
    tape_recording++;
    tape->next_recording = recording_tapes;
    tape->recording_link = &recording_tapes;
    if (recording_tapes)
        recording_tapes->recording_link = &tape->next_recording;
    recording_tapes = tape;
}

static void stop_recording(accel_tape *tape)
{
    if (!tape->recorder)
        return;
    if (tape->recorder == graph_thread)
        tape_recording--;
    tape->recorder = 0;
    *tape->recording_link = tape->next_recording;
    if (tape->next_recording)
        tape->next_recording->recording_link = tape->recording_link;
}

void tape_use_up(accel_tape *tape)
{
    tape->used_up = true;
    stop_recording(tape);
    graph_clear(tape);
}

static accel_tape *new_tape(unsigned flags)
{
    if (flags & ~(unsigned)(ACCEL_TAPE_PERSISTENT | ACCEL_TAPE_NO_AUTO_WATCH)) {
        error_set(ACCEL_INVALID_ARGUMENT, "unknown flags in %#x", flags);
        return NULL;
    }
    accel_tape *tape = malloc(sizeof *tape);
    if (!tape) {
        (void)fail_no_memory();
        return NULL;
    }
    *tape = (accel_tape){.state = TAPE_PAUSED,
                         .persistent = flags & ACCEL_TAPE_PERSISTENT,
                         .watches_variables = !(flags & ACCEL_TAPE_NO_AUTO_WATCH)};
    return tape;
}

accel_tape *accel_tape_new(unsigned flags)
{
    return report_pointer(__func__, new_tape(flags));
}

accel_tape *accel_tape_begin(accel_context *context, unsigned flags)
{
    accel_tape *tape = REPORT_IF_NULL(context) ? NULL : report_pointer(__func__, new_tape(flags));
    if (!tape)
        return NULL;
    context_retain(context);
    tape->context = context;
    accel_tape_resume(tape);
    return tape;
}

void accel_tape_free(accel_tape *tape)
{
    if (!tape)
        return;
    graph_lock();
    tape_use_up(tape);
    graph_unlock();
    if (tape->context)
        context_drop(tape->context);
    free(tape);
}

static accel_status end(accel_tape *tape)
{
    if (tape->state == TAPE_ENDED)
        return fail(ACCEL_FAILED_PRECONDITION, "the tape has already ended");
    tape->state = TAPE_ENDED;
    stop_recording(tape);
    return ACCEL_OK;
}

static accel_status suspend(accel_tape *tape)
{
    if (tape->state != TAPE_RUNNING)
        return fail(ACCEL_FAILED_PRECONDITION, "the tape %s",
                    tape->state == TAPE_PAUSED ? "is already paused" : "has ended");
    tape->state = TAPE_PAUSED;
    stop_recording(tape);
    return ACCEL_OK;
}

static accel_status resume(accel_tape *tape)
{
    if (tape->state == TAPE_RUNNING)
        return fail(ACCEL_FAILED_PRECONDITION, "the tape is neither paused nor ended");
    tape->state = TAPE_RUNNING;
    if (!tape->used_up)
        start_recording(tape);
    return ACCEL_OK;
}

static accel_status reset(accel_tape *tape)
{
    graph_clear(tape);
    if (tape->used_up && tape->state == TAPE_RUNNING)
        start_recording(tape);
    tape->used_up = false;
    return ACCEL_OK;
}

/* For the public functions, whose name it reports under. */
static accel_status change(const char *function, accel_tape *tape,
                           accel_status (*how)(accel_tape *tape))
{
    if (!tape) {
        error_report_null(function, "tape");
        return error_status();
    }
    graph_lock();
    accel_status status = how(tape);
    graph_unlock();
    return report(function, status);
}

accel_status accel_tape_end(accel_tape *tape)
{
    return change(__func__, tape, end);
}

accel_status accel_tape_pause(accel_tape *tape)
{
    return change(__func__, tape, suspend);
}

accel_status accel_tape_resume(accel_tape *tape)
{
    return change(__func__, tape, resume);
}

accel_status accel_tape_reset(accel_tape *tape)
{
    return change(__func__, tape, reset);
}

accel_status accel_tape_watch(accel_tape *tape, accel_tensor *tensor)
{
    if (REPORT_IF_NULL(tape) || REPORT_IF_NULL(tensor))
        return error_status();
    graph_lock();
    accel_status status = tape->state == TAPE_ENDED || tape->used_up
                              ? fail(ACCEL_FAILED_PRECONDITION, "the tape has stopped recording")
                              : graph_watch(tape, tensor);
    graph_unlock();
    return report(__func__, status);
}

accel_status tape_watch_variable(accel_tensor *source)
{
    for (accel_tape *tape = recording_tapes; tape; tape = tape->next_recording)
        if (tape->recorder == graph_thread && tape->watches_variables &&
            graph_watch(tape, source) != ACCEL_OK)
            return error_status();
    return ACCEL_OK;
}

accel_tensor *tape_save(accel_tensor *tensor)
{
    struct identity *identity = identity_ensure(&tensor->identity, false);
    if (!identity)
        return NULL;
    accel_tensor *saved =
        tensor_is_aliased(tensor) ? padded_duplicate(tensor, "aliased") : tensor_share(tensor);
    if (saved)
        identity_lend(identity, saved);
    return saved;
}

accel_tensor *accel_tape_save(accel_tensor *tensor)
{
    if (REPORT_IF_NULL(tensor))
        return NULL;
    return report_pointer(__func__, tape_save(tensor));
}

accel_status tape_record(struct closure *closure, accel_tensor *const *inputs,
                         accel_tensor *const *outputs)
{
    graph_lock();
    accel_status status = graph_record(closure, inputs, outputs);
    graph_unlock();
    return status == ACCEL_OK ? status : fail_no_memory(); /* anew, since the deleter has run */
}

accel_status tape_record_new(struct closure *closure, accel_tensor *const *inputs,
                             accel_tensor *output)
{
    if (!identity_of(output))
        (void)identity_attach(output); /* recording tries again, and reports a failure */
    return tape_record(closure, inputs, &output);
}
