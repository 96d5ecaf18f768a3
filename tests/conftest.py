import gc
import os

# The workers already fill the cores, and sympy's caches make each full collection slow.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(100_000)
