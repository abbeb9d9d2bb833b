"""The agent's one package. Its name shadows no module of the user's, and marks its frames in a stack."""
