"""Read user-data as a list of parts, repair it, and write it again. This touches no file."""
