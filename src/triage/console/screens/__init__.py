"""The launcher, the form, the session, the comparison, and the dialogs over them."""
