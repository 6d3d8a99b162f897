"""What well-known names mean: which way a tag is better, and which hyperparameters are no setting."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

type Direction = Literal["min", "max"]


def _any_of(words: str) -> re.Pattern[str]:
    """A pattern for these whole words in the result of `_words`. An underscore stands for the gap between two."""
    return re.compile(rf"\b({'|'.join(words.split()).replace('_', ' ')})\b")


_LOWER = _any_of("loss losses error err mae mse rmse mape msle nll perplexity ppl wer cer eer fid lpips crossentropy")
_HIGHER = _any_of(
    "acc accuracy auc auroc auprc f_1 precision recall map ap iou miou dice bleu sacrebleu rouge meteor psnr ssim "
    "reward rewards rew return returns success win_rate ndcg mrr r_2 exact_match pearson spearman spearmanr matthews"
)
# "loss_scale" and "reward_std" hold the word of a measure without being one.
_NO_MEASURE = _any_of("scale scaler weight weights coef std var variance count grad lr time runtime")
_HELD_OUT = _any_of("val valid validation eval test dev")
# These describe the job and not the model, and frameworks log them again with each evaluation.
_BOOKKEEPING = re.compile(r"(^|[/_])(runtime|per_second)$|(^|/)(epoch|hp_metric)$")

_SEED = _any_of("seeds? random_state rng")
_INCIDENTAL = re.compile(
    r"(?<!name or )\b(dir|directory|folder|path|file|filename|root|url|uri|logdir|outdir|savedir|workdir)$"
    r"|^(time|now|name|id|version|comment|notes?|ckpt|checkpoint|gpu)$|\b(timestamp|date|datetime|uuid|pid|port)$"
    r"|\b(start|end|launch|creation|current) time$|\b(created|started) at$|\b(hostname|host|local rank)$|\bresume\b"
    r"|\b(run|job|trial|exp|experiment|wandb|slurm|gpu|hub model) (name|id|ids|number|index|tag)$"
)
# An absolute or dotted path, a URL, or a date with a time.
_INCIDENTAL_VALUE = re.compile(r"(\.{0,2}|~|[A-Za-z]:)[/\\]|\w+://|\d{4}-?\d\d-?\d\d[T _-]\d\d[:_-]?\d\d")


@lru_cache(4096)
def _words(name: str) -> str:
    """Such as "val top 1 acc" for "val/top1Acc"."""
    return " ".join(re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower()))


def direction(tag: str) -> Direction | None:
    """Which end of a tag's values is the better one, or None where the name does not settle it."""
    # The last part says most: "loss/accuracy" is an accuracy, and "Loss/train" a loss.
    for part in reversed(tag.split("/")):
        words = _words(part)
        if _NO_MEASURE.search(words):
            return None
        # "dice_loss" and "reward_error" are losses.
        if _LOWER.search(words):
            return "min"
        if _HIGHER.search(words):
            return "max"
    return None


def usual_tags(tags: Iterable[str]) -> list[str]:
    """The tags that a results table usually has: measures on held-out data, else rewards and scores, else losses."""
    # Keras logs each validation measure twice, once by epoch and once by iteration.
    known = [tag for tag in tags if direction(tag) and not tag.endswith("_vs_iterations")]
    held_out = [tag for tag in known if _HELD_OUT.search(_words(tag))]
    return held_out or [tag for tag in known if direction(tag) == "max"] or known


def is_loss(tag: str) -> bool:
    return "loss" in _words(tag).split() and direction(tag) == "min"


def is_bookkeeping(tag: str) -> bool:
    return _BOOKKEEPING.search(tag) is not None


def is_seed(name: str) -> bool:
    return _SEED.search(_words(name)) is not None and not _words(name).startswith(("num ", "n "))


def is_incidental(name: str, value: object) -> bool:
    """Whether a hyperparameter says where, when or under what name a job ran, and not what it did."""
    if _INCIDENTAL.search(_words(name)):
        return True
    return isinstance(value, str) and _INCIDENTAL_VALUE.match(value) is not None
