"""The manual's performance page: measuring its parts, and drawing them."""

import json
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).with_name("results.json")

Row = dict[str, Any]
Results = dict[str, dict[str, Any]]  # for each part, its "setting" and its "rows"


def load() -> Results:
    results: Results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    return results


def save(results: Results) -> None:
    """Write one row to a line, which keeps the file short and its changes readable."""
    parts = [
        f'"{name}": {{"setting": {json.dumps(part["setting"])}, "rows": [\n  '
        + ",\n  ".join(map(json.dumps, part["rows"]))
        + "\n]}"
        for name, part in results.items()
    ]
    RESULTS.write_text("{\n" + ",\n".join(parts) + "\n}\n")
