"""How often a duel takes twins, gains and configs that stall, under made-up interference."""

import os
from pathlib import Path

if __name__ == "__main__":
    program = Path(os.environ["GPUTUNE_BUILD"]) / "tests/bin/bench-duel"
    os.execv(program, [program])
