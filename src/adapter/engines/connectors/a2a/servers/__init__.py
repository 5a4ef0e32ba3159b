"""What each framework's own server adds to the protocol, or does its own way. `known.py` lists them."""
