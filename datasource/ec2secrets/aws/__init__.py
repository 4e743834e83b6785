"""The node's calls to the metadata service and the two stores."""
