"""Re-evaluation every night, with alarms that stay valid."""
