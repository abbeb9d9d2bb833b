"""A session's cards: locks, telemetry and resets."""
