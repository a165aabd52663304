"""What a worker does: rows and candidates in, predictions out."""
