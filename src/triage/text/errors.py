"""The one exception that reaches the user."""


class UserError(Exception):
    """Bad input. The message is one line that names the cause and the remedy."""
