"""aiter's kernels in device-neutral torch. They serve both the built-in package and a checkout."""
