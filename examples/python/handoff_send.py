"""Sends ten frames to handoff_receive.py. Start the two in either order, from any two shells."""

import accel

with accel.open("camera") as ctx:
    frames = ctx.channel("frames", "w")
    for number in range(10):
        image = ctx.empty((480, 640, 3), "uint8")
        image.numpy(writable=True)[:] = number  # written in place, in shared memory
        frames.give({"number": number, "image": image})
    frames.close()
