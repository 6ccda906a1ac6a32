"""The nightly build as an Airflow 3 DAG. `recordbeam` must be on the workers' PATH."""

import os
from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

HOME = os.environ.get("CLICKS", "/srv/clicks")

with DAG(
    "clicks_dataset",
    schedule="30 2 * * *",
    start_date=datetime(2026, 12, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    # A retry resumes the build, and waits out a day that arrives late.
    default_args={"retries": 3, "retry_delay": timedelta(minutes=20), "append_env": True},
):
    build = BashOperator(
        task_id="build",
        bash_command='recordbeam build --recipe "$CLICKS/recipe.yaml" '
        '--var home="$CLICKS" --var date="$DAY"',
        env={"CLICKS": HOME, "DAY": "{{ macros.ds_add(ds, -1) }}"},
    )
    prune = BashOperator(
        task_id="prune",
        bash_command='recordbeam prune "$CLICKS/dataset" --keep 7',
        env={"CLICKS": HOME},
    )
    build >> prune
