"""Makes the example: a small conv net learns to tell four generated sounds apart by their spectrograms.

`python examples/train.py` needs TensorFlow and TensorBoard, and replaces what lies beside this file:

    logs/           a run for each learning rate and seed
    checkpoint/     the model and optimizer of the last run
    memory.log.gz   a short run under `tfwire record`; the memory log of all runs would take hundreds of megabytes
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorboard.plugins.hparams import api as hp
from tensorboard.plugins.pr_curve import summary as pr_curve

HERE = Path(__file__).resolve().parent
LEARNING_RATES, SEEDS = (0.001, 0.003, 0.01), (0, 1, 2)
STEPS, BATCH_SIZE, EVALUATE_EVERY, PICTURE_EVERY = 300, 64, 15, 60
SOUNDS = ("steady", "rising", "falling", "warbling")
SAMPLE_RATE, SAMPLES = 8000, 2048


def make_sounds(count, seed):
    """Tones in loud noise, their 32 x 32 spectrograms, and which kind each is."""
    random = np.random.default_rng(seed)
    labels, time = random.integers(len(SOUNDS), size=count), np.linspace(-1, 1, SAMPLES)
    bends = np.stack([0 * time, time, -time, np.sin(3 * np.pi * time)])[labels]
    pitch = random.uniform(1000, 3000, (count, 1)) + random.uniform(120, 900, (count, 1)) * bends
    waves = np.sin(2 * np.pi * pitch.cumsum(axis=1) / SAMPLE_RATE) + random.normal(0, 1.35, (count, SAMPLES))
    spectra = np.abs(np.fft.rfft(waves.reshape(count, 32, 64) * np.hanning(64)))[..., :0:-1].transpose(0, 2, 1)
    return (waves / 6).astype(np.float32), (spectra[..., None] / 24).astype(np.float32), labels


def make_model(seed, learning_rate):
    tf.keras.utils.set_random_seed(seed)
    layers = tf.keras.layers
    encoder = [
        layers.Rescaling(6, offset=-1.5, name="center"),
        layers.Conv2D(12, 5, padding="same", activation="relu", name="conv1"),
        layers.MaxPool2D(name="pool1"),
        layers.Conv2D(24, 3, padding="same", activation="relu", name="conv2"),
        layers.MaxPool2D(name="pool2"),
        layers.Conv2D(32, 3, padding="same", activation="relu", name="conv3"),
    ]
    head = [layers.GlobalAveragePooling2D(name="average"), layers.Dense(32, "relu", name="hidden")]
    model = tf.Module()
    model.encoder = tf.keras.Sequential([layers.Input((32, 32, 1)), *encoder], name="encoder")
    model.head = tf.keras.Sequential([layers.Input((8, 8, 32)), *head, layers.Dense(4, name="logits")], name="head")
    weights = model.encoder.trainable_weights + model.head.trainable_weights
    optimizer = tf.keras.optimizers.Adam(tf.keras.optimizers.schedules.CosineDecay(learning_rate, STEPS, alpha=0.1))
    optimizer.build(weights)

    @tf.function
    def train_step(pictures, labels):
        with tf.GradientTape() as tape:
            features = model.encoder(pictures)
            loss, accuracy = score(model.head(features), labels)
        gradients = tape.gradient(loss, weights)
        optimizer.apply(gradients, weights)
        return {"loss": loss, "accuracy": accuracy, "optimizer/grad_norm": tf.linalg.global_norm(gradients)}, features

    return model, optimizer, train_step


def score(logits, labels):
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    return loss, tf.reduce_mean(tf.cast(tf.argmax(logits, 1) == labels, tf.float32))


def log_pictures(model, logits, waves, pictures, labels):
    guesses = np.argmax(logits, 1)
    for layer in (model.encoder.get_layer("conv1"), model.head.get_layer("logits")):
        tf.summary.histogram(f"weights/{layer.name}", layer.kernel)
    tf.summary.histogram("activations/logits", logits)
    confusion = tf.math.confusion_matrix(labels, guesses, len(SOUNDS)).numpy() / np.bincount(labels)[:, None]
    tf.summary.image("confusion", confusion.repeat(8, 0).repeat(8, 1)[None, ..., None])
    worst = np.argmax(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    tf.summary.image("hardest/spectrogram", pictures[worst, None])
    tf.summary.audio("hardest/sound", waves[worst, None, :, None], SAMPLE_RATE)
    tf.summary.text("hardest/answer", f"heard {SOUNDS[guesses[worst]]}, but it is {SOUNDS[labels[worst]]}")
    for kind in (0, 3):
        curve = pr_curve.pb(SOUNDS[kind], labels == kind, tf.nn.softmax(logits)[:, kind].numpy(), num_thresholds=41)
        tf.summary.experimental.write_raw_pb(curve.SerializeToString())


def train(learning_rate, seed, training, held_out):
    model, optimizer, train_step = make_model(seed, learning_rate)
    (_, pictures, labels), random = training, np.random.default_rng(seed)
    folder = HERE / "logs" / f"lr{learning_rate}" / f"seed{seed}"
    writer = tf.summary.create_file_writer(str(folder))
    with writer.as_default():
        hp.hparams({"learning_rate": learning_rate, "seed": seed, "batch_size": BATCH_SIZE, "optimizer": "adam"})
        for step in range(STEPS + 1):
            tf.summary.experimental.set_step(step)
            batch = random.integers(len(labels), size=BATCH_SIZE)
            for tag, value in train_step(pictures[batch], labels[batch])[0].items():
                tf.summary.scalar(tag, value)
            if step % EVALUATE_EVERY == 0:
                logits = model.head(model.encoder(held_out[1]))
                for tag, value in zip(("eval/loss", "eval/accuracy"), score(logits, held_out[2]), strict=True):
                    tf.summary.scalar(tag, value)
                tf.summary.scalar("optimizer/learning_rate", optimizer.learning_rate)
                if step % PICTURE_EVERY == 0:
                    log_pictures(model, logits, *held_out)
    writer.close()
    for file in folder.iterdir():
        # TensorFlow ends the name with this machine's.
        file.rename(file.with_name(".".join([*file.name.split(".")[:4], "example"])))
    return tf.train.Checkpoint(model=model, optimizer=optimizer)


def short_run():
    """It keeps every batch's features, a common slip, so that the memory log has a leak to find."""
    _, pictures, labels = make_sounds(BATCH_SIZE, 0)
    _, _, train_step = make_model(0, LEARNING_RATES[0])
    return [train_step(pictures, labels) for _ in range(10)]


def main():
    for name in ("logs", "checkpoint"):
        shutil.rmtree(HERE / name, ignore_errors=True)
    training, held_out = make_sounds(8192, 1), make_sounds(512, 2)
    for learning_rate in LEARNING_RATES:
        for seed in SEEDS:
            checkpoint = train(learning_rate, seed, training, held_out)
    os.chdir(HERE)
    tf.train.CheckpointManager(checkpoint, "checkpoint", 1).save(STEPS)
    record = [sys.executable, "-m", "tfwire", "record", "--force", "-o", "memory.log.gz"]
    subprocess.run([*record, "--", sys.executable, "train.py", "--short"], check=True)


if __name__ == "__main__":
    short_run() if "--short" in sys.argv else main()
