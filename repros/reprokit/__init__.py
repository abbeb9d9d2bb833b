"""What every shipped repro needs: options, heartbeats, a receipt and clean failures."""
