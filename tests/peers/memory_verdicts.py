"""Healthy and leaking programs. Usage: memory_verdicts.py NAME; prints the allocator's own peak.

A leaking program is marked with the bytes that it keeps in each period, and a comment marks the line to blame.
"""

import gc
import sys

import numpy as np

HEALTHY, LEAKING = {}, {}
KIB = 1 << 10
random = np.random.default_rng(0)
X, Y = random.random((128, 64), np.float32), random.random((128, 1), np.float32)


def healthy(program):
    HEALTHY[program.__name__] = program
    return program


def leaks(size):
    def register(program):
        program.size = size
        LEAKING[program.__name__] = program
        return program

    return register


def network(width=256, depth=1):
    hidden = [keras.layers.Dense(width, "relu") for _ in range(depth)]
    return keras.Sequential([keras.Input((64,)), *hidden, keras.layers.Dense(1)])  # leaking_search_loop


def compiled(width=256, optimizer="sgd", **options):
    model = network(width)
    model.compile(optimizer, "mse", **options)
    return model


def training_step():
    weights = [tf.Variable(tf.random.normal(shape, stddev=0.05)) for shape in ((64, 256), (256, 256), (256, 1))]

    def step(x, y):
        with tf.GradientTape() as tape:
            hidden = tf.nn.relu(x @ weights[0])
            features = tf.tanh(hidden @ weights[1])  # leaking_eager_features leaking_features_then_evaluation
            loss = tf.reduce_mean((features @ weights[2] - y) ** 2)
        for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(0.01 * gradient)
        return loss, features

    return step


@healthy
def healthy_eager_layers():
    model, optimizer, losses = network(64, depth=6), keras.optimizers.Adam(), []
    for _ in range(6):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(X) - Y) ** 2)
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        losses.append(loss)


@healthy
def healthy_results_kept_for_an_epoch():
    step = tf.function(training_step())
    for _ in range(3):
        results = []
        for _ in range(8):
            results.append(step(X, Y))


@healthy
def healthy_batches_made_in_advance():
    step = tf.function(training_step())
    batches = [tf.random.normal((128, 64)) for _ in range(20)]
    for batch in batches:
        step(batch, Y)


@healthy
def healthy_fit_with_validation():
    compiled(optimizer="adam").fit(X, Y, batch_size=32, epochs=5, validation_data=(X, Y), verbose=0)


@healthy
def healthy_predict():
    network().predict(np.tile(X, (16, 1)), batch_size=128, verbose=0)
    keras.Sequential([keras.Input((64,)), keras.layers.Dense(512)]).predict(np.tile(X, (8, 1)), 64, verbose=0)


@healthy
def healthy_cache_of_costly_examples():
    def costly(_):
        return tf.reduce_mean(tf.random.normal((64, 64, 64)), 0), tf.zeros((64, 1))

    step = tf.function(training_step())
    data = tf.data.Dataset.range(12).map(costly).cache().prefetch(2)
    for _ in range(2):
        for x, y in data:
            step(x, y)


@healthy
def healthy_xla_with_a_queue():
    step, recent = tf.function(training_step(), jit_compile=True), []
    for _ in range(24):
        recent = [*recent[-9:], step(X, Y)]


@healthy
def healthy_search_loop():
    for _ in range(4):
        compiled(512).fit(X, Y, batch_size=64, verbose=0)
        keras.backend.clear_session()
        gc.collect()


@leaks(128 * KIB)
def leaking_eager_features():
    step, kept = training_step(), []
    for _ in range(8):
        kept.append(step(X, Y))


@leaks(128 * KIB)
def leaking_features_then_evaluation():
    step, kept = tf.function(training_step()), []
    for _ in range(20):
        kept.append(step(X, Y))
    model = network()
    for _ in range(4):
        model(X)


@leaks(128 * KIB)
def leaking_xla():
    step, kept = tf.function(training_step(), jit_compile=True), []
    for _ in range(8):
        kept.append(step(X, Y))  # leaking_xla


@leaks(64 * 256 * 4 + 256 * 4 * 2 + 4)
def leaking_callback():
    class Snapshots(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            kept.append([tf.constant(weight) + 0 for weight in self.model.get_weights()])  # leaking_callback

    kept = []
    compiled().fit(X, Y, batch_size=32, epochs=6, callbacks=[Snapshots()], verbose=0)


@leaks(32 * KIB)
def leaking_concat():
    step, everything = tf.function(training_step()), tf.zeros((0, 64))
    for _ in range(12):
        step(X, Y)
        everything = tf.concat([everything, X], 0)  # leaking_concat


@leaks(64 * 1024 * 4 + 1024 * 4 * 2)
def leaking_search_loop():
    models = []
    for _ in range(5):
        models.append(compiled(1024))
        models[-1].fit(X, Y, batch_size=32, verbose=0)


@leaks(256 * KIB)
def leaking_function_made_in_a_loop():
    table, functions = random.random((64, 1024), np.float32), []
    for _ in range(6):
        functions.append(tf.function(lambda x: tf.reduce_sum(x @ table)))  # leaking_function_made_in_a_loop
        functions[-1](tf.constant(X))


@leaks(64 * KIB)
def leaking_dataset_elements():
    data = tf.data.Dataset.range(40).map(lambda _: tf.random.normal((64, 64))).batch(4).prefetch(2)
    step, seen = tf.function(training_step()), []
    for batch in data:  # leaking_dataset_elements
        step(batch[0], Y[:64])
        seen.append(batch)


if __name__ == "__main__":
    import keras
    import tensorflow as tf

    (HEALTHY | LEAKING)[sys.argv[1]]()
    print(tf.config.experimental.get_memory_info("CPU:0")["peak"])
