"""What each vendor's driver and tools can tell about a card."""
