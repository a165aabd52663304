"""The command line. It must start at once, so each command imports what it needs when it is called."""
