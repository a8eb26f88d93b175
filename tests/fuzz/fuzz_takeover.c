/* A new daemon is brought memory that has been scribbled on, and so has no trusted copy of
 * anything. It may refuse the memory or drop parts of it, but must neither crash nor hang. */
#include <string.h>

#include "tests/fuzz/scene.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct scene scene;
    struct scene_step step;
    scene_open(&scene);
    for (size_t at = 0; at + sizeof step <= size; at += sizeof step) {
        memcpy(&step, data + at, sizeof step);
        scene_take_step(&scene, step);
    }
    if (rig_replace_daemon(&scene.rig))
        scene_play_out(&scene);
    rig_close(&scene.rig);
    return 0;
}

void make_seeds(void)
{
    scene_save_seeds(SCENE_LIST);
}
