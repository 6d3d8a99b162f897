from tfwire.arrays import Array
from tfwire.arrays.grouping import factorize, groups, order_of, pair, run_starts
from tfwire.arrays.search import latest, lookup, pick

__all__ = ["Array", "factorize", "groups", "latest", "lookup", "order_of", "pair", "pick", "run_starts"]
