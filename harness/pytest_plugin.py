"""pytest fixture that checks and times a candidate."""
