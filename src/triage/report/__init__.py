"""What leaves the machine: summary JSON, Markdown, HTML and the redacted bundle."""
