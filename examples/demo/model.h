/* The classifier: one hidden layer, trained with Adam. Nothing here checks for
 * errors or releases its temporaries, which is left to the caller's scope. */
#ifndef DEMO_MODEL_H
#define DEMO_MODEL_H

#include <accel/accel.h>

enum { HIDDEN = 256, CLASSES = 10, BATCH = 128 };
enum { W1, B1, W2, B2, PARAMETERS };

/* Fills in the PARAMETERS tensors of an untrained model. */
void init_model(accel_tensor **model, const accel_device *device, int64_t pixels);

/* The logits [images, CLASSES] of float32 inputs [images, pixels]. */
accel_tensor *predict(accel_tensor *const *model, accel_tensor *x);

/* Such inputs, from uint8 images. */
accel_tensor *to_inputs(accel_tensor *images);

/* A list of the picked images, as inputs, and their labels, as int64. */
accel_tensor *make_batch(accel_tensor *images, accel_tensor *labels, accel_tensor *picks);

/* The mean loss on such a batch. Its PARAMETERS gradients go in `gradients`. */
accel_tensor *differentiate(accel_tensor **model, accel_tensor *batch, accel_tensor **gradients);

/* One step of training. */
void learn(accel_tensor **model, accel_optimizer *adam, accel_tensor *batch);

#endif
