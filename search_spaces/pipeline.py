"""Fitting the pipeline that a genome describes."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np

from search_spaces.core.adapters import SklearnLearner, build_input_adapters, build_steps
from search_spaces.core.losses import Loss
from search_spaces.core.scaling import TargetScaler
from search_spaces.core.state import stored_as
from search_spaces.genome import Genome
from search_spaces.parts import Learner, Step, Stopping
from search_spaces.problem import Problem
from search_spaces.space import SearchSpace
from search_spaces.table import Sample, Table


@dataclass(frozen=True)
class PreparedData:
    """Fitted steps, and the training and validation rows that they output."""

    train: Sample
    validation: Sample | None = None
    steps: tuple[tuple[str, Step], ...] = ()  # pairs of an output key and a step
    output_key: str = ""  # within a run, equal keys mean the same rows and the same steps

    @property
    def nbytes(self) -> int:
        """An estimate of the memory in use, including what learners store in `Sample.memo`."""
        samples = [sample for sample in (self.train, self.validation) if sample]
        return sum(3 * sample.table.nbytes // 2 + 4 * sample.y.nbytes for sample in samples)

    def fit_steps(self, steps: list[Step], label: str = "") -> PreparedData:
        """Fit `steps` in order, and return their output. `label` identifies them; the default is `str(step)`."""
        data = self
        for step in steps:
            train = step.fit(data.train)
            validation_data = None if data.validation is None else step.apply(data.validation)
            output_key = blake2b(f"{data.output_key} > {label or step}".encode(), digest_size=8).hexdigest()
            data = PreparedData(train, validation_data, steps=(*data.steps, (output_key, step)), output_key=output_key)
        return data


@stored_as("pipeline", "steps", "learner", "loss")
@dataclass(frozen=True)
class Pipeline:
    """The fitted steps and learner of one genome."""

    steps: tuple[tuple[str, Step], ...]  # pairs of an output key and a step
    learner: Learner
    loss: Loss

    def predict(self, table: Table, step_outputs: dict[str, Table] | None = None) -> np.ndarray:
        """Return predictions. Pipelines that share `step_outputs` for one `table` run their common steps once."""
        if step_outputs is None:
            step_outputs = {}
        step_inputs = []
        for output_key, step in self.steps:
            step_inputs.append((step, table))
            if output_key not in step_outputs:
                step_outputs[output_key] = step.transform(table)
            table = step_outputs[output_key]
        predictions = self.learner.predict(table)
        for step, step_input in reversed(step_inputs):
            predictions = step.restore_rows(predictions, step_input)
        return self.loss.clip(predictions).astype(np.float32 if self.loss.is_classification else float)


# Returns the cached value of a key, or calls the function to compute it.
type StepCache = Callable[[Hashable, Callable[[], PreparedData]], PreparedData]


def fit_pipeline(
    genome: Genome,
    space: SearchSpace,
    problem: Problem,
    train: Sample,
    stopping: Stopping,
    get_or_compute: StepCache = lambda key, compute: compute(),
) -> Pipeline:
    """Fit `genome` on `train`. The output of each prefix of its steps is requested through `get_or_compute`."""
    learner_component = space[genome.model.name]
    step_genes = tuple(sorted(genome.cleaning + genome.features, key=lambda gene: not space[gene.name].runs_first))

    def fit_prefix(gene_count: int) -> PreparedData:
        if not gene_count:
            return PreparedData(train, stopping.watch, output_key=f"{len(train)} rows, seed {train.seed}")
        gene = step_genes[gene_count - 1]
        return get_or_compute(
            step_genes[:gene_count],
            lambda: fit_prefix(gene_count - 1).fit_steps(build_steps(space[gene.name], gene, problem), label=str(gene)),
        )

    has_media_features = bool(train.table.media) and any(space[gene.name].reads for gene in step_genes)
    adapters = build_input_adapters(learner_component.needs, has_media_features)
    if not train.loss.is_classification:
        adapters.append(TargetScaler())
    data = get_or_compute(
        (*step_genes, learner_component.needs), lambda: fit_prefix(len(step_genes)).fit_steps(adapters)
    )

    estimator = learner_component.build(genome.model, problem)
    wrap_learner = space[genome.ensembling.name].build(genome.ensembling, problem)
    learner = wrap_learner(estimator if isinstance(estimator, Learner) else SklearnLearner(estimator))
    with stopping.use_validation_data(data.validation):
        learner.fit(data.train, stopping)
    return Pipeline(data.steps, learner, train.loss)
