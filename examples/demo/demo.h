/* Trains a classifier and serves it at the same time, in processes that share their tensors:
 *
 *     loader --"batches"--> trainer ==["weights"]==> two servers --"reports"--> main
 *
 * roles.c has the first three; start there. main.c supervises them, and model.c is the classifier.
 */
#ifndef DEMO_H
#define DEMO_H

#include <accel/accel.h>
#include <sys/types.h>

#include "model.h"

struct dataset {
    accel_tensor *images; /* uint8 [count, pixels] */
    accel_tensor *labels; /* uint8 [count] */
    int64_t count, pixels;
};

/* A child inherits all this through fork, and holds the tensors as its parent does. */
struct demo {
    accel_context *context;
    const accel_device *host;
    const char *device_name; /* where the model runs; NULL for the host */
    struct dataset train, test;
    int64_t epochs, steps;
};

/* Only children call this, since a process that has used CUDA cannot fork one that does. */
const accel_device *model_device(const struct demo *demo);

/* What a server says of each version of the weights, as an int64 vector. */
enum { REPORT_PID, REPORT_STEP, REPORT_CORRECT, REPORT_LENGTH };

/* roles.c: the bodies of the child processes. A server runs until it is killed. */
typedef void role(const struct demo *demo);
role run_loader, run_trainer, run_server;

/* latency.c: nanoseconds for one handoff between this process and a child. */
double time_handoff(const struct demo *demo);

/* idx.c: reads FOLDER/PREFIX-images-idx3-ubyte and its labels, either with or without ".gz". */
struct dataset read_dataset(const accel_device *device, const char *folder, const char *prefix);

/* process.c. A failure prints its message, stops this process's children and exits. */
_Noreturn __attribute__((format(printf, 1, 2))) void die(const char *format, ...);
void check(bool succeeded); /* dies of accel's last error otherwise */
void catch_interrupts(void);
pid_t start_child(role *body, const struct demo *demo);
void kill_child(pid_t pid);
void kill_children(void);
void check_processes(void); /* dies if a child has failed, or this process was interrupted */

#endif
