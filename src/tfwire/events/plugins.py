"""The names and layouts by which TensorBoard recognises a log's content. The reader and the writer share them."""

# An event file is any file with this in its name.
FILE_MARK = "tfevents"
FILE_PREFIX = f"events.out.{FILE_MARK}."
FILE_VERSION = "brain.Event:2"

SCALARS = "scalars"
# float64 [buckets, 3]: left edge, right edge, count.
HISTOGRAMS = "histograms"
# string [2 + images]: width and height as text, then the encoded images.
IMAGES = "images"
# string [clips, 2]: a WAV file and its label.
AUDIO = "audio"
TEXT = "text"
# float32 [6, thresholds], with these rows. The thresholds rise evenly from 0 to 1.
PR_CURVES = "pr_curves"
PR_CURVE_ROWS = ("true_positives", "false_positives", "true_negatives", "false_negatives", "precision", "recall")
MESH = "mesh"
CUSTOM_SCALARS = "custom_scalars"
CUSTOM_SCALARS_TAG = "custom_scalars__config__"

# These values carry everything in their plugin content.
HPARAMS = "hparams"
EXPERIMENT_TAG = "_hparams_/experiment"
SESSION_START_TAG = "_hparams_/session_start_info"
SESSION_END_TAG = "_hparams_/session_end_info"

WAV_CONTENT_TYPE = "audio/wav"
