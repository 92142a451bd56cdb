"""One population of programs under regularized evolution (Real et al., 2019), in compiled code."""

import time
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from automl.discovery.scoring import Scorer, TaskSet, compute_cost
from search_spaces.programs.compilation import compile_function
from search_spaces.programs.interpreter import eliminate_dead_code
from search_spaces.programs.mutation import MutationSpace, copy_program, mutate_program, sample_index, seed_rng
from search_spaces.programs.packing import pack_program, unpack_program
from search_spaces.programs.program import Program

POPULATION_SIZE = 300
TOURNAMENT_SIZE = 10
CHILD_INDEX = POPULATION_SIZE
BEST_INDEX = POPULATION_SIZE + 1
IMPROVEMENT_RATIO = 0.95  # a cost counts as an improvement if it is below this fraction of the previous one
# An island restarts if it has not improved for this many evaluations per distinct instruction, plus the number of
# evaluations that it took to reach its last improvement.
STAGNATION_EVALUATIONS = 10_000
CLOCK_CHECK_INSTRUCTIONS = 2_000_000  # the number of instructions between checks of the deadline


class Population(NamedTuple):
    """A ring buffer of packed programs, followed by the current child and the best program so far."""

    programs: np.ndarray
    costs: np.ndarray
    evaluation_count: np.ndarray  # one element, so that compiled code can update it


@dataclass(frozen=True)
class Island:
    """A population and its search state, which is sent to a worker for each epoch."""

    population: Population
    migrants: tuple[Program, ...]  # evaluated and inserted before any further child
    best_cumulative_costs: np.ndarray | None = None  # the scorer's values from the previous epoch
    last_migrant_cost: float = 1.0
    epoch_evaluation_count: int = 0  # the number of evaluations in the previous epoch
    last_improvement_cost: float = 1.0
    last_improvement_age: int = 0

    @classmethod
    def create(cls, initial_programs: tuple[Program, ...] = ()) -> Self:
        """Return an island of empty programs, which evaluates `initial_programs` first."""
        programs = np.repeat(pack_program(Program())[None], BEST_INDEX + 1, axis=0)
        population = Population(programs, costs=np.ones(len(programs)), evaluation_count=np.zeros(1, int))
        return cls(population, migrants=(Program(), *initial_programs))

    @property
    def best_cost(self) -> float:
        return float(self.population.costs[BEST_INDEX])

    @property
    def best_program(self) -> Program:
        return unpack_program(eliminate_dead_code(self.population.programs[BEST_INDEX]))

    @property
    def age(self) -> int:
        """The number of programs evaluated since the island was created."""
        return int(self.population.evaluation_count[0])

    def run_epoch(self, tasks: TaskSet, space: MutationSpace, *, seconds: float, seed: int) -> Self:
        """Return the island after evolving it for `seconds`, and for at least one evaluation."""
        scorer = Scorer.create(tasks, self.best_cumulative_costs)
        migrants = list(self.migrants)
        seed_rng(seed)
        # This loads or compiles the machine code before the epoch's clock starts.
        _evolve_population(self.population, scorer, space, instruction_budget=0)
        initial_age = self.age
        deadline = time.monotonic() + seconds
        while self.age == initial_age or time.monotonic() < deadline:
            if migrants:
                self.population.programs[CHILD_INDEX] = pack_program(migrants.pop(0))
                _insert_child(self.population, scorer)
            else:
                _evolve_population(self.population, scorer, space, instruction_budget=CLOCK_CHECK_INSTRUCTIONS)
        island = replace(
            self,
            migrants=tuple(migrants),
            best_cumulative_costs=scorer.best_cumulative_costs,
            epoch_evaluation_count=self.age - initial_age,
        )
        if self.best_cost < IMPROVEMENT_RATIO * self.last_improvement_cost:
            return replace(island, last_improvement_cost=self.best_cost, last_improvement_age=self.age)
        return island

    def migrate_or_restart(
        self,
        space: MutationSpace,
        best_program: Program,
        best_cost: float,
        *,
        restart_programs: tuple[Program, ...] = (),
    ) -> Self:
        """Return the island for the next epoch, given the best program of all islands.

        That program migrates here once, if it is an improvement. Otherwise a stagnant island restarts from
        `restart_programs`.
        """
        if best_cost < IMPROVEMENT_RATIO * min(self.best_cost, self.last_migrant_cost):
            return replace(self, migrants=(*self.migrants, best_program), last_migrant_cost=best_cost)
        max_age = 2 * self.last_improvement_age + STAGNATION_EVALUATIONS * space.count_distinct_instructions()
        if self.age > max_age:
            return replace(self.create(restart_programs), last_migrant_cost=best_cost)
        return self


@compile_function
def _evolve_population(population: Population, scorer: Scorer, space: MutationSpace, instruction_budget: int) -> None:
    """Insert mutated copies of tournament winners until the scorer has executed `instruction_budget` instructions."""
    programs = population.programs
    instruction_limit = scorer.executed_instructions[0] + instruction_budget
    while scorer.executed_instructions[0] < instruction_limit:
        parent_index = sample_index(POPULATION_SIZE)
        for _ in range(TOURNAMENT_SIZE - 1):
            candidate_index = sample_index(POPULATION_SIZE)
            if population.costs[candidate_index] < population.costs[parent_index]:
                parent_index = candidate_index
        copy_program(programs[parent_index], programs[CHILD_INDEX])
        mutate_program(programs[CHILD_INDEX], space)
        _insert_child(population, scorer)


@compile_function
def _insert_child(population: Population, scorer: Scorer) -> None:
    """Evaluate the child, and replace the oldest program with it."""
    child = population.programs[CHILD_INDEX]
    cost = compute_cost(scorer, child)
    oldest_index = population.evaluation_count[0] % POPULATION_SIZE
    copy_program(child, population.programs[oldest_index])
    population.costs[oldest_index] = cost
    if cost < population.costs[BEST_INDEX]:
        copy_program(child, population.programs[BEST_INDEX])
        population.costs[BEST_INDEX] = cost
    population.evaluation_count[0] += 1
