import pytest

import automl
from automl.batches.jobs_file import read_jobs_file

JOB = '[[jobs]]\nname = "a"\ndataset = "a.csv"\n'
INVALID_NAMES = ("..", "../a", "/a", "a\\b", "", "summary.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[jobs]\n", "cannot be read as TOML.*line 1"),
        ("", r"has no \[\[jobs\]\]"),
        ("[default]\n" + JOB, "Did you mean 'defaults'"),
        (JOB + "budget = 5", r"job 1 \('a'\) has the unknown key 'budget'. Did you mean 'time_budget'"),
        (JOB + 'time_budget = "1h"', "time_budget in job 1 .* must be an integer or a float, not '1h'"),
        (JOB + "time_budget = 0", "positive number of seconds"),
        (JOB + 'limits = { memory = "lots" }', "memory must be"),
        (JOB + 'space = ["unknown"]', "no component 'unknown'"),
        (JOB + JOB.replace('"a"', '"A"'), "duplicate job names: 'a', 'A'"),
        ('[[jobs]]\nname = "a"', "lacks the required key 'dataset'"),
        *((JOB.replace('"a"', f"'{name}'"), "cannot be used for its output directory") for name in INVALID_NAMES),
    ],
)
def test_invalid_jobs_file_is_rejected_before_any_output(text, message, tmp_path):
    (tmp_path / "jobs.toml").write_text(text)
    with pytest.raises(automl.AutoMLError, match=message):
        automl.batch(tmp_path / "jobs.toml", tmp_path / "output")
    assert not (tmp_path / "output").exists()


def test_example_jobs_file_is_valid(request):
    jobs, _ = read_jobs_file(request.config.rootpath / "examples" / "jobs.toml")
    assert [job.time_budget * job.get_core_count(8) for job in jobs] == [1200, 1200]
