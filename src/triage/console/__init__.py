"""The terminal console. It only reads sessions, and leaves requests for the recorder."""
