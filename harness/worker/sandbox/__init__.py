"""What a worker can see and change. `enclosure` puts the pieces together; docs/sandbox.md states the limits."""
