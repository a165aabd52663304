"""Runs the manual's examples, and rewrites the output and the pictures that its pages show.

    python docs/tools/examples.py [PAGE ...]

A `text` block that directly follows a `python` block is that block's output. A picture is remade if the
page's examples save a file of the same name, or an HTML file, which Chromium then photographs.
tests/docs/test_pages.py runs the pages in the same way.
"""

import contextlib
import io
import re
import shutil
import sys
import tempfile
import types
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from riskgraph.describe.models import shared_path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(
    r"^```python\n(?P<code>.*?)^```\n(?:\n```text\n(?P<output>.*?)^```\n)?", re.DOTALL | re.MULTILINE
)
RUN_ID = re.compile(r"\d{8}-\d{6}-\d{6}-[0-9a-f]{4}")


def with_real_output(page: Path, folder: Path) -> str:
    """The page's text, with each shown output replaced by what its example prints when run in `folder`."""
    module = types.ModuleType("example")

    def run(example: re.Match[str]) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(example["code"], page.name, "exec"), vars(module))
        output = "".join(f"{line.rstrip()}\n" for line in printed.getvalue().splitlines())
        # A run's id holds the time, so it differs every time and is no reason to change the page.
        if example["output"] is None or RUN_ID.sub("", output) == RUN_ID.sub("", example["output"]):
            return example[0]
        return f"```python\n{example['code']}```\n\n```text\n{output}```\n"

    plt.switch_backend("Agg")
    sys.modules[module.__name__] = module  # so that the classes that a page defines can be pickled
    try:
        # pandas would otherwise fit its tables to the terminal.
        with contextlib.chdir(folder), pd.option_context("display.width", 100, "display.max_columns", 20):
            return EXAMPLE.sub(run, page.read_text())
    finally:
        del sys.modules[module.__name__]
        shared_path.registered_paths.clear()
        plt.close("all")


def pictures(page: Path) -> list[Path]:
    return [page.parent / link for link in re.findall(r"!\[[^\]]*\]\(([^)]+)\)", page.read_text())]


def source_of(picture: Path, folder: Path) -> Path | None:
    """The file that a page's examples left in `folder` for this picture."""
    saved = folder / picture.name
    return next((path for path in (saved, saved.with_suffix(".html")) if path.exists()), None)


def photograph(html: Path, picture: Path) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        tab = browser.new_page(offline=True, viewport={"width": 900, "height": 760})
        tab.goto(html.as_uri())
        tab.screenshot(path=picture)


def refresh(page: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        page.write_text(with_real_output(page, Path(scratch)))
        for picture in pictures(page):
            if source := source_of(picture, Path(scratch)):
                (photograph if source.suffix == ".html" else shutil.copyfile)(source, picture)


if __name__ == "__main__":
    for chosen in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        print(chosen.name)
        refresh(chosen)
