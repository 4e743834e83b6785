"""One boot of a node, in cloud-init's network stage. Start reading at boot.py."""
