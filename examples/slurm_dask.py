"""Run one search on Dask workers that SLURM starts.

Usage: python slurm_dask.py DATA TARGET [SLURM_JOB_COUNT]
"""

import ssl
import sys
from pathlib import Path

from dask_jobqueue import SLURMCluster
from distributed import Client, Security

import automl

DEFAULT_JOB_COUNT = 8


class EOFTolerantSecurity(Security):
    """Ignores Dask's abrupt disconnects, which can make Python's ssl module fail a read on another connection."""

    def get_listen_args(self, role: str) -> dict:
        arguments = super().get_listen_args(role)
        arguments["ssl_context"].options |= ssl.OP_IGNORE_UNEXPECTED_EOF
        return arguments


if __name__ == "__main__":
    data_path, target = sys.argv[1:3]
    job_count = int(sys.argv[3]) if len(sys.argv) > 3 else DEFAULT_JOB_COUNT
    cluster = SLURMCluster(
        cores=1,  # for `automl.batch`, give each worker one thread and as many cores as a job's n_jobs
        memory="4GB",
        walltime="00:30:00",
        security=EOFTolerantSecurity.temporary(),  # TLS with new keys, since the rows cross the network
        shared_temp_directory=str(Path.cwd()),  # holds the TLS keys, so every node must have access
        scheduler_options={"dashboard_address": "127.0.0.1:0"},  # the dashboard has no authentication
    )
    with cluster, Client(cluster) as client:
        cluster.scale(jobs=job_count)
        client.wait_for_workers(1)  # the other workers join when SLURM schedules them
        print(automl.fit(data_path, target=target, time_budget=60, client=client))
