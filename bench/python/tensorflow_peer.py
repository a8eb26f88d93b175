"""For bench_eager.py: answers each case named on stdin with the seconds that it takes."""

import os
import sys

from harness import repeated

IDENTITY = """
with tf.GradientTape() as tape:
    tape.watch(x)
    tf.identity(x)
"""


def main() -> None:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    cases = {
        "constant": repeated("tf.constant(3.0)", 2000, tf=tf),
        "identity": repeated(IDENTITY, 100, tf=tf, x=tf.constant([1.0, 2.0])),
    }
    for line in sys.stdin:
        print(cases[line.strip()](), flush=True)


if __name__ == "__main__":
    main()
