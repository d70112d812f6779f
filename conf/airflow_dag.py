"""A DAG for Airflow 2.4 and later that runs the nightly job. Set the paths, and put it with your DAGs."""

import json
import subprocess
import tempfile
from datetime import datetime, timedelta, timezone
from pathlib import Path

from airflow.timetables.interval import CronDataIntervalTimetable

try:
    from airflow.sdk import dag, task
except ImportError:  # Airflow 2
    from airflow.decorators import dag, task
try:
    from airflow.sdk.exceptions import AirflowFailException
except ImportError:  # Airflow 2, and the first releases of 3
    from airflow.exceptions import AirflowFailException

COMMAND = ["/opt/pmivec/.venv/bin/python", "/opt/pmivec/jobs/nightly.py"]  # or spark-submit and its options
LAKE = "/data/lake"
INPUT = "/data/text/{date}"
NEEDS_A_PERSON = (2, 3)  # bad input, or a model stopped by the gate: a retry would end the same way


@dag(
    schedule=CronDataIntervalTimetable("30 2 * * *", timezone="UTC"),  # each run's date is the day before
    start_date=datetime(2026, 1, 1, tzinfo=timezone.utc),
    catchup=False,
    max_active_runs=1,
)
def pmivec_nightly():
    @task(retries=3, retry_delay=timedelta(minutes=10))
    def nightly(ds=None):
        # On Airflow 3, a run that was triggered without a date has no `ds`. pmivec then takes yesterday.
        date = ["--date", ds] if ds else []
        with tempfile.TemporaryDirectory() as folder:
            summary = Path(folder, "summary.json")
            run = subprocess.run([*COMMAND, LAKE, INPUT, *date, "--keep", "30", "--summary", summary])
            result = json.loads(summary.read_text()) if summary.exists() else {}
        if run.returncode in NEEDS_A_PERSON:
            raise AirflowFailException(result.get("error"))
        run.check_returncode()
        return result

    nightly()


pmivec_nightly()
