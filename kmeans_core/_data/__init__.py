"""What the caller brings: options, arrays of any kind, and metrics. No kernel runs here."""
