"""On a node, outside cloud-init's stages: what the commands and the units do after a boot."""
