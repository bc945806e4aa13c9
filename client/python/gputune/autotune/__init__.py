"""Importing this serves tuned configs to `@triton.autotune` kernels, if GPUTUNE_ENABLE=1.

See docs/engines/autotune.md.
"""

import importlib.util
import os

# Under `tunectl capture`, every launch has to be recorded, tuned or not.
if (
    os.environ.get("GPUTUNE_ENABLE") == "1"
    and "GPUTUNE_CAPTURE_DIR" not in os.environ
    and importlib.util.find_spec("triton")
):
    from gputune.autotune import serving

    serving.install()
