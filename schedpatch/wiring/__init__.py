"""How a config reaches a scheduler, and how that scheduler is restarted."""
