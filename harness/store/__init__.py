"""The run record, its files and the importers of leaderboard logs. Never imports torch."""
