"""How certain a fitted model is, and how many of its components matter."""
