"""Where the ops of a trial stood at a stall or an error, and whether they are still getting on."""
