"""A Griffe extension: the estimators' docstrings get their shared entries only on import."""

import inspect

import griffe


class AsImported(griffe.Extension):
    def on_class_instance(self, *, cls, **_):
        if cls.docstring and cls.decorators:
            cls.docstring.value = inspect.cleandoc(griffe.dynamic_import(cls.path).__doc__)
