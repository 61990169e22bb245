"""An MkDocs hook that runs the examples, and adds each one's picture and code to their page."""

import ast
import io
import runpy
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
from mkdocs.structure.files import File

SCRIPTS = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


def on_files(files, config):
    plt.switch_backend("agg")
    for script in SCRIPTS:
        with mock.patch.object(plt, "show"):
            runpy.run_path(str(script))
        plt.savefig(picture := io.BytesIO(), dpi=120)
        plt.close("all")
        files.append(File.generated(config, f"{script.stem}.png", content=picture.getvalue()))


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri == "examples.md":
        return "\n\n".join([markdown, *map(section, SCRIPTS)])
    return markdown


def section(script):
    source = script.read_text(encoding="utf-8")
    module = ast.parse(source)
    title, story = ast.get_docstring(module).split(".\n\n", 1)
    code = "\n".join(source.splitlines()[module.body[1].lineno - 1 :])
    listing = f'```python title="examples/{script.name}"\n{code}\n```'
    return f"## {title}\n\n{story}\n\n![{title}]({script.stem}.png)\n\n{listing}"
