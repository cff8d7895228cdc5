py.install_sources(
  '__init__.py',
  '_drivers.pyi',
  '_handover.py',
  '_moves.py',
  '_regimes.py',
  '_structure.py',
  '_systems.py',
  subdir: 'fastlinalg/_cpu/linalg',
)

py.extension_module(
  '_drivers',
  '_drivers.pyx',
  link_with: linalg_drivers,
  dependencies: [runtime, numpy],
  subdir: 'fastlinalg/_cpu/linalg',
  kwargs: extension_defaults,
)
