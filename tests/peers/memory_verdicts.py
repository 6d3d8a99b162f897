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
        functions.append(tf.function(lambda x: tf.reduce_sum(x @ table)))
        functions[-1](tf.constant(X))  # leaking_function_made_in_a_loop


@leaks(64 * KIB)
def leaking_dataset_elements():
    data = tf.data.Dataset.range(40).map(lambda _: tf.random.normal((64, 64))).batch(4).prefetch(2)
    step, seen = tf.function(training_step()), []
    for batch in data:  # leaking_dataset_elements
        step(batch[0], Y[:64])
        seen.append(batch)


@healthy
def healthy_gan_with_a_replay_buffer():
    generator = keras.Sequential([keras.Input((64,)), keras.layers.Dense(64)])
    critic, optimizers, replay = network(), [keras.optimizers.RMSprop() for _ in range(2)], []

    def descend(model, optimizer, loss):
        with tf.GradientTape() as tape:
            value = loss()
        optimizer.apply(tape.gradient(value, model.trainable_weights), model.trainable_weights)

    @tf.function
    def train_critic(fake):
        descend(critic, optimizers[0], lambda: tf.reduce_mean(critic(fake) - critic(X)))

    @tf.function
    def train_generator(noise):
        descend(generator, optimizers[1], lambda: -tf.reduce_mean(critic(generator(noise))))

    for step in range(30):
        noise = tf.random.normal((128, 64))
        replay = [*replay[-7:], generator(noise)]
        train_critic(replay[random.integers(len(replay))])
        if step % 3 == 0:
            train_generator(noise)


@healthy
def healthy_sequences_of_many_lengths():
    lengths = random.integers(4, 60, 96)
    data = tf.data.Dataset.from_tensor_slices(lengths).map(lambda length: (tf.ones((length, 64)), tf.zeros(1)))
    layers = [keras.layers.Conv1D(64, 3, padding="same"), keras.layers.GlobalMaxPool1D(), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((None, 64)), *layers])
    model.compile("adam", "mse")
    stopping = keras.callbacks.EarlyStopping("loss", patience=9, restore_best_weights=True)
    model.fit(data.shuffle(32).padded_batch(8).prefetch(4), epochs=3, callbacks=[stopping], verbose=0)


@healthy
def healthy_xla_fit_then_predictions_each_epoch():
    model = compiled(jit_compile=True)
    for _ in range(5):
        model.fit(X, Y, batch_size=32, verbose=0)
        model.predict(X, batch_size=32, verbose=0)


@healthy
def healthy_ensemble_with_accumulated_gradients():
    models = [network(128, depth=2) for _ in range(5)]
    for _ in range(2):
        for model in models:
            total = [tf.zeros_like(weight) for weight in model.trainable_weights]
            for part in np.split(X, 4):
                with tf.GradientTape() as tape:
                    loss = tf.reduce_mean(model(part) ** 2)
                total = list(map(tf.add, total, tape.gradient(loss, model.trainable_weights), strict=True))
            for weight, gradient in zip(model.trainable_weights, total, strict=True):
                weight.assign_sub(0.01 * gradient)


@leaks(64 * 512 * 4 + 512 * 4 * 2)
def leaking_gradients_every_third_step():
    model, history = network(512), []
    for step in range(21):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(X) - Y) ** 2)
        gradients = tape.gradient(loss, model.trainable_weights)  # leaking_gradients_every_third_step
        if step % 3 == 0:
            history.append(gradients)


@leaks(2 * (64 * 512 * 4 + 512 * 4 * 2))
def leaking_optimizer_for_each_round():
    model, optimizers = network(512), []
    for _ in range(5):
        optimizers.append(keras.optimizers.Adam())
        model.compile(optimizers[-1], "mse", jit_compile=True)
        model.fit(X, Y, batch_size=32, epochs=2, verbose=0)  # leaking_optimizer_for_each_round


@leaks(128 * KIB)
def leaking_predictions_kept_as_tensors():
    model, scores = keras.Sequential([keras.Input((64,)), keras.layers.Dense(256)]), {}
    for day in range(7):
        predictions = model.predict(X, batch_size=32, verbose=0)
        scores[day] = tf.nn.softmax(predictions)  # leaking_predictions_kept_as_tensors


@leaks(32 * KIB)
def leaking_cached_dataset_for_each_epoch():
    """Each cache fills by one batch in each step, so the period is a step."""

    def example(_):
        return tf.random.normal((128, 64))  # leaking_cached_dataset_for_each_epoch

    step, datasets = tf.function(training_step()), []
    for _ in range(5):
        datasets.append(tf.data.Dataset.range(8).map(example).cache())
        for batch in datasets[-1]:
            step(batch, Y)


if __name__ == "__main__":
    import keras
    import tensorflow as tf

    (HEALTHY | LEAKING)[sys.argv[1]]()
    print(tf.config.experimental.get_memory_info("CPU:0")["peak"])
