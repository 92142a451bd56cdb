"""Write api.md from the Google-style docstrings of the public API."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import griffe

API_PATH = Path(__file__).resolve().with_name("api.md")
ROOT = API_PATH.parents[1]
MAX_SIGNATURE_WIDTH = 100

# Each section maps a public name to the members that are documented with it.
SECTIONS = {
    "Fitting": {
        "automl.fit": "",
        "automl.Dataset": "",
        "automl.Limits": "",
        "automl.Metric": "",
        "automl.suggest": "",
        "automl.batch": "",
        "automl.AutoMLClassifier": "fit predict predict_proba",
        "automl.AutoMLRegressor": "fit predict",
    },
    "Models": {
        "automl.load": "",
        "automl.Model": """task summary validation_score classes_ kinds genomes leaderboard predict predict_proba
            predict_interval predict_set predict_frame evaluate importance check report best_pipeline save refit""",
    },
    "Anchors": {
        "anchors.Store": "runs trials lineage best similar components genome query merge forget",
    },
    "Search spaces": {
        "search_spaces.SearchSpace": "plus only",
        "search_spaces.component": "",
        "search_spaces.Stage": "",
        "search_spaces.Needs": "",
        "search_spaces.Problem": "",
        "search_spaces.Float": "",
        "search_spaces.Int": "",
        "search_spaces.Choice": "",
        "search_spaces.Genome": "id to_json from_json",
        "search_spaces.parts.Step": "learn transform",
        "search_spaces.parts.Learner": "fit predict",
        "search_spaces.readers.sentences.text_encoder": "",
        "search_spaces.readers.images.image_encoder": "",
        "search_spaces.readers.sounds.audio_encoder": "",
        "search_spaces.readers.videos.video_encoder": "",
    },
    "Active learning": {
        "automl.ActiveLearner": """pending labels classes model open query rows teach skip undo declare audit status
            offer synthesize finish was_asked get_project_id""",
    },
    "Algorithm discovery": {
        "automl.discover": "",
        "automl.discovery.families.family": "",
        "search_spaces.programs.estimators.DiscoveredRegressor": "component",
        "search_spaces.programs.estimators.DiscoveredClassifier": "component",
    },
    "Errors and warnings": {
        "automl.AutoMLError": "",
        "automl.DataError": "",
        "automl.SearchError": "",
        "automl.ClusterError": "",
        "automl.ModelFileError": "",
        "automl.AutoMLWarning": "",
        "anchors.StoreError": "",
    },
}
CLASSES_WITHOUT_PUBLIC_CONSTRUCTOR = {"automl.Model", "search_spaces.Problem"}


@cache
def load_packages() -> griffe.ModulesCollection:
    options = {"warnings": False, "returns_multiple_items": False, "returns_named_value": False}
    loader = griffe.GriffeLoader(search_paths=[ROOT], docstring_parser="google", docstring_options=options)
    for package in ("search_spaces", "anchors", "automl"):
        loader.load(package, try_relative_path=False)
    return loader.modules_collection


def find_definition(name: str) -> griffe.Object:
    """Return the definition of a dotted name, following imports and inheritance."""
    package_name, *attribute_names = name.split(".")
    definition = load_packages()[package_name]
    for attribute_name in attribute_names:
        member = definition.all_members[attribute_name]
        definition = member.final_target if member.is_alias else member
        if definition.is_module and attribute_name in definition.members:  # a function named like its module
            definition = definition.members[attribute_name]
    return definition


def iter_public_names() -> Iterator[str]:
    for section in SECTIONS.values():
        for name, member_names in section.items():
            yield name
            yield from (f"{name}.{member_name}" for member_name in member_names.split())


def list_parameters(name: str) -> list[griffe.Parameter]:
    definition = find_definition(name)
    if definition.is_attribute or name in CLASSES_WITHOUT_PUBLIC_CONSTRUCTOR:
        return []
    return [parameter for parameter in definition.parameters if parameter.name not in ("self", "cls")]


def list_docstring_sections(name: str) -> list[griffe.DocstringSection]:
    docstring = find_definition(name).docstring
    return docstring.parsed if docstring else []


def list_undocumented_names() -> list[str]:
    """Return the public names that have no docstring, and the parameters that their docstring omits."""
    undocumented_names = []
    for name in iter_public_names():
        sections = list_docstring_sections(name)
        documented_names = {
            entry.name.lstrip("*")
            for section in sections
            if section.kind in ("parameters", "attributes")
            for entry in section.value
        }
        if not sections:
            undocumented_names.append(name)
        parameter_names = [parameter.name for parameter in list_parameters(name)]
        undocumented_names += [
            f"{name}({parameter})" for parameter in parameter_names if parameter not in documented_names
        ]
    return undocumented_names


def render_signature(name: str) -> str:
    arguments = []
    for parameter in list_parameters(name):
        if parameter.kind is griffe.ParameterKind.var_positional:
            arguments.append(f"*{parameter.name}")
        elif parameter.kind is griffe.ParameterKind.var_keyword:
            arguments.append(f"**{parameter.name}")
        else:
            has_separator = any(argument.startswith("*") for argument in arguments)
            if parameter.kind is griffe.ParameterKind.keyword_only and not has_separator:
                arguments.append("*")
            arguments.append(parameter.name if parameter.default is None else f"{parameter.name}={parameter.default}")
    signature = f"{shorten_name(name)}({', '.join(arguments)})"
    if len(signature) > MAX_SIGNATURE_WIDTH:
        lines = "".join(f"    {argument},\n" for argument in arguments)
        signature = f"{shorten_name(name)}(\n{lines})"
    return f"```text\n{signature}\n```"


def shorten_name(name: str) -> str:
    """Return `Class.member` for a member of a class, and the full name otherwise."""
    return ".".join(name.split(".")[-2:]) if find_definition(name).parent.is_class else name


def join_lines(text: str) -> str:
    return " ".join(text.split())


def render_section(section: griffe.DocstringSection) -> str:
    match section.kind:
        case "text":
            return section.value
        case "parameters" | "attributes":
            title = "Parameter" if section.kind == "parameters" else "Attribute"
            descriptions = {entry.name: join_lines(entry.description).replace("|", r"\|") for entry in section.value}
            rows = [f"| `{name}` | {description} |" for name, description in descriptions.items()]
            return "\n".join([f"| {title} | Description |", "|---|---|", *rows])
        case "returns":
            return "**Returns:** " + " ".join(join_lines(entry.description) for entry in section.value)
        case "raises":
            lines = [f"**Raises** `{entry.annotation}`: {join_lines(entry.description)}" for entry in section.value]
            return "\n\n".join(lines)
        case _:
            raise ValueError(f"Cannot render a docstring section of kind {section.kind.value!r}.")


def render_entry(name: str, heading_level: int) -> list[str]:
    paragraphs = [f"{'#' * heading_level} `{shorten_name(name)}`"]
    if find_definition(name).is_function or list_parameters(name):
        paragraphs.append(render_signature(name))
    return paragraphs + [render_section(section) for section in list_docstring_sections(name)]


def render_link(name: str) -> str:
    fragment = re.sub(r"\W", "", name).lower()
    return f"[`{name.rpartition('.')[2]}`](#{fragment})"


def render_page() -> str:
    index_rows = [f"| {title} | {', '.join(map(render_link, section))} |" for title, section in SECTIONS.items()]
    paragraphs = [
        "# Python API",
        "<!-- `make docs` generates this page. Edit the docstrings instead. -->",
        "\n".join(["| Section | Names |", "|---|---|", *index_rows]),
    ]
    for title, section in SECTIONS.items():
        paragraphs.append(f"## {title}")
        for name, member_names in section.items():
            paragraphs += render_entry(name, heading_level=3)
            for member_name in member_names.split():
                paragraphs += render_entry(f"{name}.{member_name}", heading_level=4)
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    API_PATH.write_text(render_page(), encoding="utf-8")
