"""Receives the frames of handoff_send.py, even if that has exited already."""

import accel

with accel.open("camera") as ctx:
    for frame in ctx.channel("frames", "r"):  # until the sender has closed its end
        pixels = frame["image"].numpy()  # the memory that the sender wrote, not a copy
        print(f"frame {frame['number']}: {pixels.shape}, brightness {pixels.mean():.0f}")
