"""MkDocs hooks: the site keeps the repository's layout, and the reference shows public names.

Pages link to files outside docs/, such as ../workflows/nightly.yaml. Each such file is added to the site at
its path in the repository, so that one link works in both places.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[2]
LINK = re.compile(r"\]\((?!\w+:|#)([^)#\s]+)")
ENTRY = re.compile(r"^::: (\S+)(\n    options:)?", re.MULTILINE)
SERVED_AS_THEY_ARE = (".md", ".png", ".svg", ".ipynb", ".css")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Everything in docs/, the README as the home page, and whatever those link to."""
    ours = [file for file in files if file.src_dir == config.docs_dir]
    site = Files(file for file in files if file not in ours)
    listed = ["README.md", *(f"docs/{file.src_uri}" for file in ours if file.inclusion.is_included())]
    waiting = [*listed, *config.extra_css]
    for path in waiting:
        if _site_path(path) in site.src_uris or not (ROOT / path).exists():
            continue  # MkDocs reports a link to a missing file
        file = _file(path, config)
        file.inclusion = InclusionLevel.INCLUDED if path in listed else InclusionLevel.NOT_IN_NAV
        site.append(file)
        if _is_written_page(file):
            waiting += [_target(file.src_uri, link) for link in LINK.findall(file.content_string)]
    return site


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    def relink(match: re.Match[str]) -> str:
        target = _site_path(_target(page.file.src_uri, match[1]))
        return "](" + posixpath.relpath(target, posixpath.dirname(page.file.src_uri) or ".")

    return ENTRY.sub(_entry, LINK.sub(relink, markdown)) if _is_written_page(page.file) else markdown


def _is_written_page(file: File) -> bool:
    return file.is_documentation_page() and file.src_dir is not None


def _entry(match: re.Match[str]) -> str:
    """`::: rg.evaluate` is headed "rg.evaluate". A class that is only returned is headed by its bare name."""
    name = match[1]
    heading = name if name.startswith("rg.") else name.rpartition(".")[2]
    path = re.sub(r"^rg\.", "riskgraph.", name)
    return f"::: {path}\n    options:\n      heading: {heading}\n      toc_label: {heading}"


def _target(page: str, link: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), link))


def _site_path(path: str) -> str:
    """A folder is shown by its README, and a file such as a workflow by a page that holds its text."""
    if (ROOT / path).is_dir():
        return f"{path}/README.md"
    return path if path.endswith(SERVED_AS_THEY_ARE) else f"{path}.md"


def _file(path: str, config: MkDocsConfig) -> File:
    source, site_path = ROOT / path, _site_path(path)
    if (ROOT / site_path).exists():
        return File(site_path, str(ROOT), config.site_dir, config.use_directory_urls)
    if source.is_dir():
        names = sorted(each.name for each in source.iterdir() if not each.name.startswith((".", "_")))
        body = "\n".join(f"- `{name}`" for name in names)
    else:
        body = f"````{source.suffix[1:]}\n{source.read_text()}````"
    return File.generated(config, site_path, content=f"# `{path}`\n\n{body}\n")
