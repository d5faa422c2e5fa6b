"""Write the reference pages beside this script from the docstrings and the signatures."""

import ast
import importlib
import inspect
import re
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import attrs

import surrogate
from surrogate.registry import KINDS, installed

HERE = Path(__file__).parent
NOTICE = "<!-- Written by build.py from the docstrings. Edit those, and run it again. -->"
SECTIONS = {
    "Models": "Surrogate SurrogateClassifier load create Export learn suggest Galerkin Dynamics",
    "Decisions": "Minimize Maximize decisions.optimum.Optimum Match decisions.posterior.Posterior "
    "decisions.posterior.Mode",
    "Goals": "Exceedance Greedy Goal Evidence",
    "Results": "uncertainty.Sobol uncertainty.Propagation galerkin.Solution emulator.Emulator",
    "Errors": "FileFormatError PluginError NotExportable SurrogateWarning",
}
PUBLIC_MODULES = ("learning", "files", "plots", "report")


def api():
    """Every public name. What no section lists is there for the authors of plugins."""
    sections = {title: names.split() for title, names in SECTIONS.items()}
    listed = {name for names in sections.values() for name in names}
    for module in PUBLIC_MODULES:
        names = importlib.import_module(f"surrogate.{module}").__all__
        sections[f"surrogate.{module}"] = [f"{module}.{n}" for n in names if n not in listed]
    sections["For plugins"] = [name for name in surrogate.__all__ if name not in listed]
    hooks = vars(importlib.import_module("surrogate.hooks"))
    sections["Hooks"] = [f"hooks.{name}" for name in hooks if name.startswith("surrogate_")]

    yield from ("# API reference", NOTICE)
    yield "Names are relative to the package `surrogate`. See also [the components](components.md)."
    yield " · ".join(f"[{title}](#{anchor(title)})" for title in sections)
    for title, names in sections.items():
        yield f"## {title}"
        if title.startswith("surrogate."):
            yield prose(importlib.import_module(title))
        for name in names:
            yield from entry(name)


def components():
    """Every shipped component, with its options and their defaults."""
    yield from ("# Components", NOTICE)
    yield "Build one by `create(name, ...)` or from its class: see [composing](../composing.md)."
    for kind, _ in KINDS.values():
        yield f"## {kind.capitalize()} components"
        for name, offer in sorted(installed().offers.items()):
            if offer.kind == kind and offer.cls.__module__.startswith("surrogate_plugins."):
                package, plugin, *_ = offer.cls.__module__.split(".")
                text, meanings = parse(offer.cls)
                yield f"### `{name}`"
                yield f"`from {package}.{plugin} import {offer.cls.__name__}`"
                yield text
                defaults = offer.cls()
                rows = [
                    (f"`{option}`", f"`{written(getattr(defaults, option))}`", meanings[option])
                    for option in inspect.signature(offer.cls).parameters
                ]
                yield table(("Option", "Default", "Meaning"), rows)


def entry(name):
    module, _, last = f"surrogate.{name}".rpartition(".")
    thing = getattr(importlib.import_module(module), last)
    yield f"### `{name}`"
    if (remark := assignment_docstring(name)) is not None:
        yield remark
    elif inspect.isclass(thing):
        fields = commented_fields(thing)
        if parse(thing)[1]:
            yield f"`{signature(last, thing)}`"
        yield prose(thing)
        yield table(("Field", "Holds"), fields)
        yield from members(thing)
    else:
        yield f"`{signature(last, thing)}`"
        yield prose(thing)


def members(cls):
    """The documented methods and properties, with those inherited within the package."""
    owners = [base for base in cls.__mro__ if base.__module__.startswith("surrogate")]
    names = dict.fromkeys(name for owner in owners for name in vars(owner))
    for name in sorted(names, key=lambda name: name != "fit"):
        member = getattr(cls, name, None)
        is_property = isinstance(member, property | cached_property)
        if name.startswith("_") and name != "__call__":
            continue
        if is_property or (inspect.isroutine(member) and member.__module__.startswith("surrogate")):
            heading = name if is_property else signature(name, member)
            abstract = " (abstract)" if getattr(member, "__isabstractmethod__", False) else ""
            if member.__doc__:
                yield f"**`{heading}`**{abstract}: {prose(member)}"


def signature(name, function):
    """Without annotations, whose text depends on the versions of Python and NumPy."""
    given = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in given if p.name != "self"]
    return re.sub(r"<function (\w+) at \w+>", r"\1", f"{name}{inspect.Signature(bare)}")


def parse(thing):
    """A docstring's text, and the entries of its section `Args` or `Attributes`."""
    text = inspect.cleandoc(thing.__doc__)
    section = re.search(r"^(?:Args|Attributes):\n((?: {4}.*\n?)+)", text, re.MULTILINE)
    entries = re.findall(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", section[1] if section else "", re.M)
    if section:
        text = text.replace(section[0], "")
    text = re.sub(r"^(Returns|Raises):(\n .*)+", lambda m: " ".join(m[0].split()), text, flags=re.M)
    text = re.sub(r"^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", text, flags=re.MULTILINE)
    meanings = {name: " ".join(meaning.split()) for name, meaning in entries}
    return re.sub(r"\n{3,}", "\n\n", text).strip(), meanings


def prose(thing):
    text, meanings = parse(thing)
    rows = [(f"`{name}`", meaning) for name, meaning in meanings.items()]
    return f"{text}\n\n{table(('Argument', 'Meaning'), rows)}".strip()


def commented_fields(cls):
    """The public fields of a class of data, each with its comment or else its type."""
    if not attrs.has(cls) or parse(cls)[1]:
        return []
    pattern = r"^ {4}([a-z]\w*): ([^=#\n]*[^=#\s])[^#\n]*(?:# (.*))?$"
    found = re.findall(pattern, inspect.getsource(cls), re.MULTILINE)
    fields = attrs.fields_dict(cls)
    return [(f"`{name}`", note or f"`{kind}`") for name, kind, note in found if name in fields]


def assignment_docstring(name):
    """The string that follows the assignment of a constant or an alias, if `name` is one."""
    if name not in surrogate.__all__:
        return None
    stub = ast.parse(Path(surrogate.__file__).with_suffix(".pyi").read_text(encoding="utf-8"))
    home = next(line.module for line in stub.body if line.names[0].name == name)
    module = importlib.import_module(f"surrogate.{home}")
    for statement, following in pairwise(ast.parse(inspect.getsource(module)).body):
        if re.match(rf"{name}\b", source := ast.unparse(statement)):
            return f"`{source}`\n\n{inspect.cleandoc(following.value.value)}"
    return None


def written(value):
    """A default as the command line would take it: components by name, with what they change."""
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(written, value))}]"
    names = {offer.cls: name for name, offer in installed().offers.items()}
    if type(value) not in names:
        return repr(value)
    usual = type(value)()
    options = [o for o in attrs.fields_dict(type(value)) if getattr(value, o) != getattr(usual, o)]
    changed = ", ".join(f"{option}={written(getattr(value, option))}" for option in options)
    return names[type(value)] + (f"({changed})" if changed else "")


def table(header, rows):
    cells = [header, ["---"] * len(header), *rows] if rows else []
    return "\n".join("| " + " | ".join(c.replace("|", r"\|") for c in row) + " |" for row in cells)


def anchor(title):
    return title.lower().replace(".", "").replace(" ", "-")


def pages():
    """The text of each page, by its path."""
    return {
        HERE / f"{p.__name__}.md": "\n\n".join(filter(None, p())) + "\n" for p in (api, components)
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
