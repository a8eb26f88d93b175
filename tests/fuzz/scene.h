/* A domain with some of everything in it, and a member that scribbles on it. */
#ifndef TESTS_FUZZ_SCENE_H
#define TESTS_FUZZ_SCENE_H

#include "tests/fuzz/rig.h"

enum { SCENE_MOST_TARGETS = 48 };

struct scene {
    struct rig rig;
    /* The parts of the file that mean something. Nearly all the rest is never read. */
    struct target {
        uint64_t offset;
        uint64_t bytes;
    } targets[SCENE_MOST_TARGETS];
    size_t target_count;
};

/* Makes two members, who hold dense tensors and nested variants, and have a channel and a variable
 * that hold more, and a service. Close it with rig_close(). */
void scene_open(struct scene *scene);

/* An input is a series of these. Each scribbles, or has the daemon do something. */
struct scene_step {
    uint8_t action; /* enum scene_action */
    uint8_t target;
    uint16_t word; /* of four bytes, within the target */
    uint32_t value;
};

enum scene_action {
    SCENE_STORE,
    SCENE_ADD,
    SCENE_FLIP,
    SCENE_STORE_RECORD, /* an index near the scene's records, which chance would rarely hit */
    SCENE_SCRIBBLES,
    SCENE_CHECK = SCENE_SCRIBBLES,
    SCENE_LIST,
    SCENE_REMOVE,
    SCENE_RESET,
    SCENE_GROW,
    SCENE_TICK,
    SCENE_KILL,
    SCENE_ACTIONS
};

void scene_take_step(struct scene *scene, struct scene_step step);

/* Has the daemon do everything that reads the memory, and end by reaping every member. */
void scene_play_out(struct scene *scene);

/* Saves seeds that scribble on each target in each way, with `other` between the scribbles. */
void scene_save_seeds(enum scene_action other);

#endif
