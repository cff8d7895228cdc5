"""Sphinx configuration."""

import fastlinalg

project = "fastlinalg"
copyright = "2026, the fastlinalg developers"
release = fastlinalg.__version__

extensions = ["sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
autodoc_typehints = "none"
default_role = "py:obj"
numpydoc_show_class_members = False

html_theme = "pydata_sphinx_theme"
