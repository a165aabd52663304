"""Who a run is recorded as being by."""

import getpass


def current_user() -> str | None:
    """The login name, or None for a user who has none, as is common in a container."""
    try:
        name = getpass.getuser()
    except (KeyError, OSError, ImportError):
        return None
    return "".join(filter(str.isprintable, name)) or None
