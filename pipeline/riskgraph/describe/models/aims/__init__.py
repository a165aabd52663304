"""Training the presets towards the loss that is scored."""
