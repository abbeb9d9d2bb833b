"""The searches, one folder each, and the modules that they share. `model/search_table.py` lists them."""
