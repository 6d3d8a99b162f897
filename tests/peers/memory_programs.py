"""Small TensorFlow programs that keep each step's features.

Usage: memory_programs.py NAME; prints the allocator's own peak.
"""

import sys

import tensorflow as tf

STEPS = 8
# The peak is the same in every run only with one op at a time, and without NumPy's arrays, which TensorFlow copies
# or not depending on where they happen to lie.
tf.config.threading.set_inter_op_parallelism_threads(1)


def conv_net():
    shapes = (3, 3, 1, 16), (3, 3, 16, 32), (6272, 10)
    weights = [tf.Variable(tf.random.normal(shape, stddev=0.1)) for shape in shapes]

    def step(x, y):
        with tf.GradientTape() as tape:
            with tf.name_scope("encoder"):
                x = tf.nn.max_pool2d(tf.nn.relu(tf.nn.conv2d(x, weights[0], 1, "SAME", name="conv1")), 2, 2, "VALID")
                features = tf.nn.relu(tf.nn.conv2d(x, weights[1], 1, "SAME", name="conv2"), name="relu2")
            logits = tf.matmul(tf.reshape(features, (-1, 6272)), weights[2], name="dense")
            loss = tf.reduce_sum(tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits), axis=0)
        for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(1e-4 * gradient)
        return features

    return step


def train(step):
    x, y, kept = tf.random.uniform((64, 28, 28, 1)), tf.zeros(64, tf.int32), []
    for _ in range(STEPS):
        kept.append(step(x, y))


def profile():
    with tf.profiler.experimental.Profile(sys.argv[2]):
        train(conv_net())


def out_of_memory():
    step = tf.function(lambda value: tf.nn.relu(tf.fill((3, 1 << 18), value, name="features"), name="activation"))
    return [step(tf.constant(1.0)) for _ in range(100)]


PROGRAMS = {
    "eager-leak": lambda: train(conv_net()),
    "leak": lambda: train(tf.function(conv_net())),
    "xla-leak": lambda: train(tf.function(conv_net(), jit_compile=True)),
    "profile": profile,
    "out-of-memory": out_of_memory,
}

if __name__ == "__main__":
    PROGRAMS[sys.argv[1]]()
    print(tf.config.experimental.get_memory_info("CPU:0")["peak"])
