"""Tables as JSON can hold them."""

import math
from typing import Any

import pandas as pd


def as_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows as JSON can hold them: what is not finite is null."""
    rows = (table.reset_index() if table.index.name else table).to_dict("records")
    return [
        {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in row.items()}
        for row in rows
    ]
