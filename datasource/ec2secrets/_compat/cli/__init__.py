"""Released modules of ec2secrets.cli. This folder is on that package's `__path__`."""
