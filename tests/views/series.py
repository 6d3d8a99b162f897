import numpy as np
import pyarrow as pa

from tfwire.views.picture import PictureOptions, picture_of


def table_of(tag="x", **runs):
    """Each run is its values, or a tuple of steps and values. A step takes two seconds."""
    pairs = {run: given if isinstance(given, tuple) else (range(len(given)), given) for run, given in runs.items()}
    steps, values = (np.concatenate([pair[side] for pair in pairs.values()]) for side in (0, 1))
    names = [run for run, pair in pairs.items() for _ in pair[0]]
    columns = {"step": steps.astype(np.int64), "wall_time": 1e9 + 2.0 * steps, "value": values.astype(np.float64)}
    return pa.table({"run": names, "tag": [tag] * len(names), **columns})


def picture(table, group=None, **options):
    return picture_of("test", table, PictureOptions(**options), group, None, None)
