"""The validated arguments of a fit, apart from its data and budget."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from anchors import Store
from automl.io.context import ReadOptions
from automl.limits import Limits
from automl.search.config import SearchConfig
from search_spaces import SearchSpace, Task

if TYPE_CHECKING:
    from automl.data.schema import Schema


@dataclass(frozen=True)
class Options:
    metric: Any = None
    task: Task | None = None
    cv: Any = None
    space: SearchSpace | None = None
    store: Store = field(default_factory=lambda: Store(None, shipped=False))
    limits: Limits = field(default_factory=Limits)
    seed: int = 0
    progress: bool | None = None
    writes_to_store: bool = True
    config: SearchConfig = field(default_factory=SearchConfig)
    # A refit takes these values from the original model.
    schema: Schema | None = None
    inferred_roles: dict[str, str] = field(default_factory=dict)

    def get_space(self) -> SearchSpace:
        """Return the user's search space, or the default one."""
        return SearchSpace() if self.space is None else self.space

    def get_read_options(self) -> ReadOptions:
        """Return the options for reading the training file."""
        options = self.schema.get_read_options() if self.schema else ReadOptions()
        return replace(options, memory_bytes=self.limits.get_memory_bytes())
