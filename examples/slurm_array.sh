#!/usr/bin/env bash
# Submit a batch as a SLURM job array. `automl` must be on PATH. Run it again to finish interrupted jobs.
# Usage: slurm_array.sh JOBS.toml OUTPUT_DIRECTORY SHARD_COUNT [sbatch options, such as --cpus-per-task=8 --time=2:00:00]
set -euo pipefail
jobs_path=$(printf %q "$1")
output_directory=$(printf %q "$2")
shard_count=$3
shift 3

# SIGTERM arrives 60 seconds before the time limit, so that each job can save its anchors.
array_job_id=$(sbatch --parsable --array="1-$shard_count" --requeue --signal=B:TERM@60 "$@" <<END
#!/usr/bin/env bash
exec automl batch $jobs_path --out $output_directory --shard "\$SLURM_ARRAY_TASK_ID/$shard_count"
END
)
sbatch --dependency="afterany:${array_job_id%;*}" "$@" --cpus-per-task=1 <<END
#!/usr/bin/env bash
exec automl batch $jobs_path --out $output_directory --collect
END
