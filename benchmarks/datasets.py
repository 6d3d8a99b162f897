"""Data sets against tf.data and the tfrecord package. Every tfwire read checks all checksums and is given no schema."""

import io
import os
import struct
from collections import deque
from itertools import islice

import numpy as np
import pyarrow as pa

import tfwire
from benchmarks._examples import CLICKS, SHAPES, clicks, sparse_clicks
from benchmarks._timing import best, versus
