"""What the user says: data, schemes, losses and models."""
