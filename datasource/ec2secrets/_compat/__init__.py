"""The import paths of release 0.1.0. The product never imports this folder.

It is on the package's `__path__`, so `import ec2secrets.stub` finds `stub.py` here. A relative
import in these files names another released path, and an absolute one names today's code.
"""
