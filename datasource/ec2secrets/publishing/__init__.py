"""For the workstation: publish, inspect and delete. No boot loads this folder."""
