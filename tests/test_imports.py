import ast
import inspect
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import anchors
import automl
from tests.tables import fit_small_model, make_churn_table

ROOT = Path(__file__).parents[1]
# A module may import its own package and the packages of the layers listed below it.
LAYERS = [
    "automl.__main__",
    "automl.cli",
    "automl",
    "automl.active_learning automl.batches automl.discovery automl.estimators",
    "automl.api",
    "automl.model",
    "automl.inspection automl.fitting automl.arguments",
    "automl.search",
    "automl.ensemble automl.media",
    "automl.execution",
    "automl.metrics automl.writing",
    "automl.data",
    "automl.io",
    "automl.clock automl.extras automl.limits automl.threads",
    "automl.errors",
    "anchors",
    "search_spaces",
]


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "unexpected_modules"),
    [
        ("import search_spaces; search_spaces.SearchSpace()", {"anchors", "automl", "sklearn", "pandas"}),
        ("from automl.execution import worker; import sys; worker.reset_state(sys.path)", {"sklearn", "pandas"}),
        ("import automl.execution.local", {"sklearn", "lightgbm", "pandas", "search_spaces.table"}),
        ("import anchors", {"automl", "sklearn", "lightgbm", "pandas"}),
        ("import automl.cli", {"sklearn", "lightgbm", "pandas", "automl.search.study"}),
    ],
)
def test_import_loads_no_higher_layer_or_slow_library(code, unexpected_modules):
    loaded_modules = set(run_python(f"{code}; import sys; print(*sys.modules)").stdout.split())
    assert "search_spaces" in loaded_modules
    assert not unexpected_modules & loaded_modules


@pytest.fixture(scope="module")
def import_graph():
    """Return the project modules that each module imports, including within functions and for type checking."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for package in ("automl", "anchors", "search_spaces")
        for path in (ROOT / package).rglob("*.py")
    }
    graph = {module: set() for module in paths}
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                graph[module].update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{module} has a relative import"
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[module].update(name if name in paths else node.module for name in names)
        graph[module] &= paths.keys()
    return graph


def get_package(module):
    depth = 2 if module.startswith("automl") else 1
    return ".".join(module.split(".")[:depth])


def test_module_imports_only_its_own_package_and_lower_layers(import_graph):
    depths = {package: depth for depth, layer in enumerate(LAYERS) for package in layer.split()}
    assert set(map(get_package, import_graph)) == depths.keys()
    violations = [
        f"{module} imports {imported_module}"
        for module, imports in import_graph.items()
        for imported_module in imports
        if get_package(imported_module) != get_package(module)
        and depths[get_package(imported_module)] <= depths[get_package(module)]
    ]
    assert violations == []


def test_import_graph_has_no_cycle(import_graph):
    assert "automl.search.run" in import_graph["automl.api"]  # a lazy import within a function
    TopologicalSorter(import_graph).prepare()  # raises CycleError


@pytest.mark.slow
def test_predict_avoids_importing_scikit_learn_without_breaking_lightgbm_estimators(tmp_path):
    model = fit_small_model(make_churn_table(), target="churned", only=["boosted_trees"])
    model.save(tmp_path / "model.automl")
    make_churn_table().to_parquet(tmp_path / "rows.parquet")
    code = f"""
import sys, automl
print(automl.load(r"{tmp_path}/model.automl").evaluate(r"{tmp_path}/rows.parquet")["roc_auc"], "sklearn" in sys.modules)
import lightgbm, sklearn.base
print(sklearn.base.is_classifier(lightgbm.LGBMClassifier()))
"""
    assert run_python(code).stdout.split() == [str(model.evaluate(make_churn_table())["roc_auc"]), "False", "True"]


@pytest.mark.slow
def test_error_for_missing_openmp_runtime_gives_the_install_command():
    code = """
import ctypes, automl
load_library = ctypes.cdll.LoadLibrary
ctypes.cdll.LoadLibrary = lambda path: load_library("libgomp.so.absent" if "lightgbm" in path else path)
automl.fit(([[0], [1]], [0, 1]))
"""
    assert "apt-get install libgomp1" in run_python(code).stderr.splitlines()[-1]


def test_public_signatures_can_be_inspected_despite_lazy_imports():
    public_objects = [getattr(automl, name) for name in automl.__all__] + [anchors.Store]
    methods = [method for owner in public_objects for _, method in inspect.getmembers(owner, inspect.isfunction)]
    for function in [*filter(inspect.isfunction, public_objects), *methods]:
        assert isinstance(inspect.signature(function), inspect.Signature)
