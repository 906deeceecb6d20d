"""Python runs this in each process that the tests start, as its folder is on PYTHONPATH.

Those live for seconds, and would spend two fifths of them scanning what their imports create.
"""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
