"""What one trial shows by itself: its progress, stalls, statistics, digests and results."""
