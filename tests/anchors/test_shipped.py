"""The bundled store."""

import pytest

from anchors import SHIPPED, Store
from anchors.schema import MIGRATIONS
from search_spaces import Genome, SearchSpace
from tests.tables import fit_small_model, make_churn_table

USER_VERSION_BYTES = slice(60, 64)  # the position of `user_version` in the header of a SQLite file


def test_bundled_store_is_smaller_than_3_mb():
    assert SHIPPED.stat().st_size < 3e6


def test_bundled_store_has_the_latest_schema():
    """An older schema would make every fit migrate a copy of the bundled store."""
    assert int.from_bytes(SHIPPED.read_bytes()[USER_VERSION_BYTES]) == len(MIGRATIONS)


def test_bundled_genomes_belong_to_the_default_space():
    space = SearchSpace()
    genomes = Store(SHIPPED).query("SELECT json FROM genomes")["json"].map(Genome.from_json)
    assert len(genomes) > 90
    assert [genome for genome in genomes if space.adapt(genome) != genome] == []


@pytest.mark.slow
def test_first_fit_warm_starts_from_the_bundled_store_without_writing_it():
    original_bytes = SHIPPED.read_bytes()
    leaderboard = fit_small_model(make_churn_table(), target="churned", max_trials=4, store=Store(), cv=2).leaderboard
    assert leaderboard.query("weight > 0")["origin"].str.startswith("anchor from").any()
    assert SHIPPED.read_bytes() == original_bytes
