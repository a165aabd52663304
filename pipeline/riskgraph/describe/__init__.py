"""How a user describes a study: its data, schemes, losses and models."""
