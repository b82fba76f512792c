"""Plans a run, drives the workers and judges what they return."""
