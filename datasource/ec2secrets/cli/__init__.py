"""The `ec2secrets` command: arguments and printing. Nothing here runs during delivery."""

import os

# Released import paths, such as ec2secrets.cli.policy, load from there.
__path__.append(os.path.join(os.path.dirname(__path__[0]), "_compat", "cli"))
