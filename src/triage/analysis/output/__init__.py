"""What the text of a run says of its end: runtimes' messages, exceptions, launchers, tests and dumps."""
