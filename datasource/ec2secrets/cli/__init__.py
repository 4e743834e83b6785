"""The `ec2secrets` command. Nothing here runs during delivery."""
