/* A member scribbles on the domain's memory while its daemon reaps, repairs, checks, sweeps, lists
 * and removes. Tensors may be lost, but the daemon must neither crash nor hang. */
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
    scene_play_out(&scene);
    insist(scene.rig.service.domain->heap.reserved_bytes <= RIG_QUOTA_BYTES);
    rig_close(&scene.rig);
    return 0;
}

void make_seeds(void)
{
    scene_save_seeds(SCENE_RESET);
}
