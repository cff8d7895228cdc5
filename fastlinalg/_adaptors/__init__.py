"""What `fastlinalg.torch` and `fastlinalg.dask` export, built on the public API alone."""
