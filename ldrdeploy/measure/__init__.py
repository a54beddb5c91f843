"""Running artifacts on devices, this host included, and turning what comes back into records."""
