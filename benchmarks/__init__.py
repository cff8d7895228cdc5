"""Time fastlinalg beside whichever peers are installed. Run ``python -m benchmarks``."""
