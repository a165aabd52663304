"""Models, their candidates, and what identifies a candidate."""
