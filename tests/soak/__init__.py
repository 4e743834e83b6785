"""Nothing lost, nothing leaked: random faults, a fleet against the quotas, and fuzzing."""
