"""While an image is built: enable, disable and doctor. Nothing here uses the network."""
