import pytest

import automl
from automl import limits

GIGABYTE = 1 << 30


def test_parent_cgroup_limits_the_memory(tmp_path, monkeypatch):
    (tmp_path / "job" / "step").mkdir(parents=True)
    (tmp_path / "job" / "memory.max").write_text(str(GIGABYTE))
    (tmp_path / "job" / "step" / "memory.max").write_text("max")
    (tmp_path / "cgroup").write_text("0::/job/step\n")
    monkeypatch.setattr(limits, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(limits, "PROCESS_CGROUPS_PATH", tmp_path / "cgroup")
    assert automl.Limits().get_memory_bytes() == 0.75 * GIGABYTE


def test_slurm_allocation_limits_cores_and_memory(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "600")
    assert (limits.get_allotted_cores(), limits.get_allotted_memory()) == (1, 600 << 20)


def test_explicit_memory_limit_overrides_the_allocation(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "600")
    assert automl.Limits(memory="1.5 GB").get_memory_bytes() == 1.5 * GIGABYTE


def test_memory_limit_without_a_unit_is_rejected():
    with pytest.raises(automl.AutoMLError, match="'8GB', not 8"):
        automl.Limits(memory=8)


def test_latency_limit_of_zero_is_rejected():
    with pytest.raises(automl.AutoMLError, match="predict_ms"):
        automl.Limits(predict_ms=0)
