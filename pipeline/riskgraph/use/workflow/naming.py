"""Tells a workflow file by its name. The command line imports this at start-up, so it imports nothing."""

SUFFIXES = (".yaml", ".yml")


def is_workflow(file: str) -> bool:
    return file.lower().endswith(SUFFIXES)
