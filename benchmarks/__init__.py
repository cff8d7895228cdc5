"""Time fastlinalg beside whichever peers are installed. Run ``python -m benchmarks``."""

import sys
from pathlib import Path

# `python -m` puts the checkout first on the path, where it would shadow the installed package.
sys.path[:] = [p for p in sys.path if Path(p).resolve() != Path(__file__).resolve().parents[1]]
