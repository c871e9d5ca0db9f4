"""Generates cases for torch ops from the calls that their tests make. It works only on the emulator.

The search itself is the emulator's, which is taken from its toolchain, since npuci is not installed where tests run.
"""

import os
import sys

if os.environ.get("NPUEMU_EXPLORE"):
    sys.path.insert(0, os.path.join(os.environ["ASCEND_HOME_PATH"], "libexec"))  # noqa: PTH118
