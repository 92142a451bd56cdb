"""Component declarations: decorated functions whose annotated parameters are the hyperparameters to search."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from random import Random
from typing import Any, get_args

from search_spaces.domains import Domain
from search_spaces.genome import Gene, Stage, Value
from search_spaces.problem import Modality, Problem

# The default steps of learners that fit a smooth function of all columns, such as kernel machines and networks.
SMOOTH_LEARNER_STEPS = ("screen_columns", "flag_blanks", "rescale", "date_parts", "target_encoding")
RESAMPLE_PROBABILITY = 0.5  # the probability for each hyperparameter; a gene with every value random is rarely good


@dataclass(frozen=True)
class Needs:
    """The input requirements of a component. The pipeline adds steps to meet them, so every genome is valid.

    Attributes:
        numeric: The input must have no category codes and no missing values.
        scaled: The input must be numeric and standardized.
        sparse: The learner reads the sparse n-gram blocks of `Table.wide` itself.
    """

    numeric: bool = False
    scaled: bool = False
    sparse: bool = False

    @property
    def is_numeric(self) -> bool:
        """Whether the input must be numeric, which `scaled` implies."""
        return self.numeric or self.scaled


@dataclass(frozen=True)
class Reads:
    """The declaration of a component that extracts features from media columns.

    Attributes:
        modality: The type of media that the component reads.
        heads: The learners to evaluate it with first. Each gene holds the arguments that override the defaults.
        variants: Overrides of the component's own default arguments. Each is evaluated with each of `heads`.
        passes: The number of encoder passes over all rows that one trial runs itself, as fine-tuning does.
    """

    modality: Modality
    heads: tuple[Gene, ...] = ()
    variants: tuple[Mapping[str, Value], ...] = ({},)
    passes: float = 0


@dataclass(frozen=True, eq=False)
class Component:
    """A step, learner or ensembling method that a genome can name. Create one with the `component` decorator.

    Attributes:
        name: The name of `function`, by which genes refer to the component.
        stage: The pipeline stage that the component belongs to.
        function: The decorated function.
        domains: The domain of each hyperparameter, by name.
        default: The gene in which every hyperparameter has its default value.

    The other attributes are the options of `component`.
    """

    name: str
    stage: Stage
    function: Callable[..., Any]
    domains: dict[str, Domain]
    default: Gene
    needs: Needs
    suits: Callable[[Problem], object]
    starts_with: tuple[str, ...]
    order: float
    cost: float
    imports: tuple[str, ...]
    refits: bool
    stays: bool
    for_numeric: bool
    runs_first: bool
    reads: Reads | None

    def gene(self, **arguments: Value) -> Gene:
        """Create a gene of this component.

        Args:
            **arguments: The hyperparameter values that override the defaults.

        Returns:
            A gene with a value for every hyperparameter.
        """
        return self.default.with_arguments(**arguments)

    def sample(self, rng: Random) -> Gene:
        """Return a gene in which about half of the hyperparameters are random and the others have their defaults."""
        arguments = {
            name: domain.sample(rng) for name, domain in self.domains.items() if rng.random() < RESAMPLE_PROBABILITY
        }
        return self.gene(**arguments)

    def accepts(self, gene: Gene) -> bool:
        """Return whether `gene` has this component's version, and a value in the domain of each hyperparameter."""
        return (
            gene.version == self.default.version
            and dict(gene.arguments).keys() == self.domains.keys()
            and all(value in self.domains[name] for name, value in gene.arguments)
        )

    def build(self, gene: Gene, problem: Problem) -> Any:
        """Return the unfitted object that `function` creates from the arguments of `gene`."""
        return self.function(problem, **dict(gene.arguments))


def component(
    stage: Stage,
    *,
    needs: Needs = Needs(),
    suits: Callable[[Problem], object] = lambda problem: True,
    starts_with: tuple[str, ...] = (),
    order: float = 5,
    cost: float = 1,
    imports: tuple[str, ...] = (),
    refits: bool = True,
    stays: bool = False,
    for_numeric: bool = False,
    runs_first: bool = False,
    reads: Reads | None = None,
    version: int = 1,
) -> Callable[[Callable[..., Any]], Component]:
    """Declare a function as a component.

    The function takes a `Problem`, and then one parameter for each hyperparameter, written as
    `name: Annotated[type, domain] = default`. What it returns depends on `stage`:

    - cleaning and features: a `Step` or a scikit-learn transformer;
    - model: a `Learner`, or a scikit-learn classifier or regressor;
    - ensembling: a function from a `Learner` to a `Learner`.

    Args:
        stage: The pipeline stage that the component belongs to.
        needs: The input requirements of a learner or a scikit-learn transformer.
        suits: A predicate on the `Problem`. If it is false, the search excludes the component.
        starts_with: The names of the steps and the ensembling method in a learner's default pipeline.
        order: The sort key. Steps run, and learners are first evaluated, in ascending order.
        cost: A learner's fit time as a multiple of that of `boosted_trees`, used until the time has been measured.
        imports: The slow modules that a learner imports on first use. They are imported before its fit is timed.
        refits: For an ensembling method, whether to refit on all rows. If false, the model keeps the fold models.
        stays: Whether the step is required, so that no mutation removes it.
        for_numeric: Whether the step only affects learners that need numeric input. No mutation pairs it with another.
        runs_first: Whether the step runs before those without this option, so that all pipelines share its output.
        reads: For a media feature extractor, its modality and the configurations to evaluate first. The function's
            result must have `modality` and `encoders` attributes; the search computes their features in advance.
        version: The version of the component's behavior. Stored genes of another version are ignored.

    Returns:
        A decorator that turns the function into a `Component`. It raises `TypeError` if a hyperparameter has no
        domain, or no default within its domain.
    """

    def is_applicable(problem: Problem) -> object:
        if reads:
            return reads.modality in problem.media and suits(problem)
        if stage is Stage.MODEL and not problem.columns and not needs.is_numeric:
            return False  # on media alone, only a numeric learner receives the extracted features
        return suits(problem)

    def declare_component(function: Callable[..., Any]) -> Component:
        domains, defaults = _parse_hyperparameters(function)
        return Component(
            name=function.__name__,
            stage=stage,
            function=function,
            domains=domains,
            default=Gene(function.__name__, version=version).with_arguments(**defaults),
            needs=needs,
            suits=is_applicable,
            starts_with=starts_with,
            order=order,
            cost=cost,
            imports=imports,
            refits=refits,
            stays=stays,
            for_numeric=for_numeric,
            runs_first=runs_first,
            reads=reads,
        )

    return declare_component


def rename_component(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that sets a function's name, for factories that declare several components."""

    def set_name(function: Callable[..., Any]) -> Callable[..., Any]:
        function.__name__ = name
        return function

    return set_name


def _parse_hyperparameters(function: Callable[..., Any]) -> tuple[dict[str, Domain], dict[str, Value]]:
    """Return the domain and the default of each parameter of `function` after the first."""
    domains: dict[str, Domain] = {}
    defaults: dict[str, Value] = {}
    for parameter in list(inspect.signature(function, eval_str=True).parameters.values())[1:]:
        type_arguments = get_args(parameter.annotation)
        domain = type_arguments[-1] if type_arguments else None
        if not isinstance(domain, Domain) or parameter.default not in domain:
            raise TypeError(
                f"Parameter {parameter.name!r} of {function.__name__} must have a domain and a default within it, "
                f"as in `{parameter.name}: Annotated[int, Int(1, 5)] = 3`; got `{parameter}`."
            )
        domains[parameter.name] = domain
        defaults[parameter.name] = parameter.default
    return domains, defaults
