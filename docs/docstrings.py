"""A Griffe extension that turns our docstrings into Markdown.

Griffe's own NumPy parser gives every name of a shared entry, such as "a, b : float", a's default.
"""

import inspect
import re

import griffe

HEADING = re.compile(r"^(\w+)\n-{3,}\n", re.MULTILINE)
ENTRY = re.compile(r"^(\w[\w, ]*?)(?: : (.*))?$", re.MULTILINE)


class Markdown(griffe.Extension):
    def on_class_instance(self, *, cls, **_):
        if cls.docstring and cls.decorators:  # The estimators get their shared entries on import.
            cls.docstring.value = inspect.cleandoc(griffe.dynamic_import(cls.path).__doc__)
        self.on_function_instance(func=cls)

    def on_function_instance(self, *, func, **_):
        if func.docstring:
            text, *sections = HEADING.split(func.docstring.value)
            for heading, entries in zip(sections[::2], sections[1::2], strict=True):
                text += f"\n**{heading}**\n\n{ENTRY.sub(item, entries)}"
            func.docstring.value = text


def item(entry):
    return f"- **`{entry[1]}`**" + (f": {entry[2]}<br>" if entry[2] else "<br>")
