"""Generate docs/api.md from the docstrings: `make docs`.

Signatures are taken from the source text, so the result does not depend on the Python version.
"""

import ast
import inspect
import sys
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path

OUTPUT_PATH = Path(__file__).with_name("api.md")
HEADER = """# API reference

Generated from the docstrings by `make docs`. The examples elsewhere use `import pointfold as pf`.
"""

# The public modules and their public names. None stands for the module's `__all__`.
PUBLIC_MODULES = {
    "pointfold": None,
    "pointfold.sklearn": None,
    "pointfold.team": None,
    "pointfold.networks": ["CompactNet", "EllipsoidNet", "FisherNet", "FisherDecoder"],
    "pointfold.fisher": ["fit_mixture", "point_terms"],
    "pointfold.fisher.inversion": ["recover_point", "recover_plane", "local_planes"],
    "pointfold.ellipsoid.coverage": ["point_usage", "best_labels"],
}
# Classes that users receive or inherit from, but do not import.
SUPPORTING_CLASSES = {
    "pointfold.core.settings": ["Settings"],
    "pointfold.api.estimator": ["Estimator"],
    "pointfold.api.object_estimator": ["ObjectEstimator"],
    "pointfold.evaluation.metrics": ["Scores", "ClassScores", "PartScores"],
    "pointfold.evaluation.scene_scores": ["SceneScores"],
    "pointfold.inference.scenes.results": ["ScenePrediction"],
    "pointfold.inference.scenes.files": ["FileResult"],
    "pointfold.ellipsoid": ["EllipsoidMaps"],
    "pointfold.visualization.figures": ["View"],
    "pointfold.networks.base": ["Network", "Output"],
}
_NETWORK_METHODS = {"__init__", "forward", "encode", "outputs", "point_logits", "pixel_logits"}
_INTERNAL_METHODS = {
    "add",
    "add_points",
    "check_output",
    "check_training_output",
    "create_empty",
    "find_faces_within",
    "from_dict",
    "merge",
    "table",
}


@cache
def parse_module(module_name: str) -> tuple[ast.Module, list[str]]:
    """Return the syntax tree and the source lines of an imported module."""
    source = inspect.getsource(sys.modules[module_name])
    return ast.parse(source), source.splitlines()


def find_definition(item: type) -> ast.ClassDef | ast.FunctionDef:
    """Return the top-level definition of the class or function `item`."""
    tree, _ = parse_module(item.__module__)
    definitions = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef | ast.FunctionDef)}
    return definitions[item.__name__]


def format_function(node: ast.FunctionDef, name: str) -> str:
    """Return the signature of a function, method or property under `name`, and its docstring."""
    return_annotation = ast.unparse(node.returns) if node.returns else "None"
    if {"property", "cached_property"} & set(map(ast.unparse, node.decorator_list)):
        signature = f"{name}: {return_annotation}"
    else:
        parameters = ast.unparse(node.args).removeprefix("self").removeprefix("cls").removeprefix(", ")
        parameters = parameters.replace("=", " = ")
        signature = f"{name}({parameters})" + ("" if return_annotation == "None" else f" -> {return_annotation}")
    return f"`{signature}`\n\n{format_docstring(node)}"


def format_docstring(node: ast.ClassDef | ast.FunctionDef) -> str:
    """Return the docstring of `node` as Markdown, in which the entries of a section such as "Args:" are a list."""
    lines: list[str] = []
    is_in_section = False
    for line in (ast.get_docstring(node) or "").splitlines():
        indentation = len(line) - len(line.lstrip())
        if line in ("Args:", "Attributes:"):
            is_in_section = True
        elif line in ("Returns:", "Raises:", "Yields:"):
            is_in_section = False
            lines.append(line)
        elif is_in_section and indentation == 4:
            names, _, description = line.strip().partition(": ")
            lines.append(f"- `{names}`: {description}")
        elif indentation and lines and lines[-1]:
            lines[-1] += f" {line.strip()}"
        else:
            lines.append(line)
    return "\n".join(lines)


def format_fields(item: type) -> str:
    """Return a code block of the public fields that the class `item` declares and its docstring does not list."""
    node = find_definition(item)
    _, source_lines = parse_module(item.__module__)
    if "Attributes:" in (ast.get_docstring(node) or ""):
        return ""
    declarations = [source_lines[child.lineno - 1].strip() for child in node.body if isinstance(child, ast.AnnAssign)]
    declarations = [line for line in declarations if not line.startswith("_")]
    return "\n".join(["```python", *declarations, "```"]) if declarations else ""


def iter_class_blocks(item: type) -> Iterator[str]:
    """Yield the Markdown blocks of the class `item`, including the methods of its private base classes."""
    bases = [base for base in item.__mro__[1:] if base.__module__.startswith("pointfold.")]
    private_bases = [base for base in bases if base.__name__.startswith("_")]
    yield format_docstring(find_definition(item))
    links = [f"[`{base.__name__}`](#{base.__name__.lower()})" for base in bases if base not in private_bases]
    if links:
        yield f"Inherits from {', '.join(links)}."
    yield format_fields(item)
    for owner in [*private_bases, item]:
        for node in find_definition(owner).body:
            if isinstance(node, ast.FunctionDef) and is_public_method(item, node.name):
                yield format_function(node, item.__name__ if node.name == "__init__" else f".{node.name}")


def is_public_method(owner: type, name: str) -> bool:
    """Return whether the method or property `name` of the class `owner` belongs in the reference."""
    if owner.__module__.startswith("pointfold.networks."):
        return name in _NETWORK_METHODS
    return name == "__init__" or not (name.startswith("_") or name in _INTERNAL_METHODS)


def iter_entry_blocks(module_name: str, names: list[str] | None) -> Iterator[str]:
    """Yield a heading and the Markdown blocks for each of the `names` in a module."""
    module = import_module(module_name)
    for name in names or module.__all__:
        item = getattr(module, name)
        yield f"### {name}"
        if inspect.isclass(item):
            yield from iter_class_blocks(item)
        else:
            yield format_function(find_definition(item), name)


def generate_reference() -> str:
    """Return the content of docs/api.md."""
    blocks = [HEADER]
    for module_name, names in PUBLIC_MODULES.items():
        blocks += [f"## {module_name}", *iter_entry_blocks(module_name, names)]
    blocks.append("## Settings, base classes and results")
    for module_name, names in SUPPORTING_CLASSES.items():
        blocks += iter_entry_blocks(module_name, names)
    return "\n\n".join(block.strip() for block in blocks if block) + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(generate_reference(), encoding="utf-8")
