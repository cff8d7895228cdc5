"""Look for calls on which a peer is faster. Run ``python -m benchmarks.sweep``.

A family is a module here with ``random_case(rng)``. Each configuration has a number that seeds its
generator, so any of them can be run again alone.
"""
