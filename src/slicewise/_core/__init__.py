"""Input checks, array types, threads and errors."""

import numpy as np

# Until glibc has freed one large block, it hands every temporary back to the system, and faulting
# the pages in again takes up to half of a small call. This block is never touched.
np.empty(2**24, np.uint8)
