"""A run from its caller's side: what the command line and `triage.api` share. It prints nothing."""
