"""What is always in view: the conclusion, the arms, the trials and the workers."""
