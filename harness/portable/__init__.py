"""aiter, and gfx950 Triton behaviour, for machines without ROCm. Installed only in a worker."""
