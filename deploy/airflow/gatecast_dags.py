"""Gatecast's jobs as Airflow 3 DAGs, in place of `gatecast start` or the timers.

The worker needs the `gatecast` program, and access to the config and the lake. docs/install.md says more.
"""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG


def schedule(name: str, cron: str) -> DAG:
    return DAG(
        f"gatecast_{name}",
        schedule=cron,
        start_date=datetime(2026, 1, 1, tzinfo=UTC),
        # A job finds its own work in the lake, so one run makes up for all that were missed.
        catchup=False,
        max_active_runs=1,
        tags={"gatecast"},
    )


def job(command: str, timeout: timedelta, retries: int = 0) -> BashOperator:
    return BashOperator(
        task_id=command,
        bash_command=f"gatecast {command}",
        env={"GATECAST_CONFIG": "{{ var.value.get('gatecast_config', '/etc/gatecast/gatecast.toml') }}"},
        append_env=True,
        execution_timeout=timeout,
        # Repeating a job is harmless: its progress is in its commits.
        retries=retries,
    )


with schedule("forecast", "*/5 * * * *"):
    # Gateways close a window on each fifth minute. This leaves them 15 seconds to deliver it.
    wait = BashOperator(task_id="wait_for_gateways", bash_command="sleep 15")
    # No retries, since the next run is 5 minutes away. `status` fails if a limit is broken.
    wait >> job("run", timedelta(minutes=30)) >> job("status", timedelta(minutes=4))

with schedule("weather", "2,32 * * * *"):
    job("weather", timedelta(minutes=10), retries=1)

# These are separate, so that a failure of one does not hold back the other.
with schedule("maintain", "31 0 * * *"):
    job("maintain", timedelta(hours=10), retries=1)

with schedule("train", "31 1 * * *"):
    job("train", timedelta(hours=10), retries=1)
