"""User-data as a list of parts: reading it, repairing it, and writing it again."""
