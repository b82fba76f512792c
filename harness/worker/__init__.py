"""The only code that imports a submission: sandbox, loader and device clock."""
