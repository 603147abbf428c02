"""The verbs of ./dev, one module each, and what they share."""
