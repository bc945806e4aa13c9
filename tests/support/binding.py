"""Import this first, so that `gputune` is this checkout's package over the build under test."""

import os
import sys

from cuda_runner import BUILD, ROOT

sys.path.insert(0, str(ROOT / "client/python"))
os.environ["GPUTUNE_LIBRARY_DIR"] = str(BUILD.resolve() / "lib")
