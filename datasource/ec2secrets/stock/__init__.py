"""For an image without ec2secrets: the loader, and what it runs. Start reading at loader.py."""
