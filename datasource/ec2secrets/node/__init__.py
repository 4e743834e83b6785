"""One boot of a node. Start reading at boot.py."""
