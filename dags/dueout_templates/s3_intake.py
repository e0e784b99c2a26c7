"""An Airflow DAG that takes in one S3 object: see it, move it, and announce it on Kafka.

`to` is the s3:// folder to move it into, and `topic`, if given, is where to announce it. The
object is the one that triggered the job, or else `file`. Triggered jobs get MOVED_FILE.
It uses Airflow's connections aws_default and kafka_default.
"""

from typing import Any

from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.amazon.aws.operators.s3 import S3CopyObjectOperator, S3DeleteObjectsOperator
from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor
from airflow.sdk import Context, get_current_context, task

from dueout_jobs import job, kafka, s3


@task(multiple_outputs=True)
def plan() -> dict[str, str]:
    context = get_current_context()
    params, facts = job.params(context), job.facts(context)
    source, folder = facts.get("file") or params.get("file", ""), params.get("to", "")
    if not (source.startswith("s3://") and folder.startswith("s3://")):
        job.report(context, detail="Give s3:// paths in `to` and, without a file trigger, `file`")
        raise ValueError(f"Cannot move {source!r} to {folder!r}")
    bucket, key = s3.bucket_and_key(source)
    to_bucket, to_folder = s3.bucket_and_key(folder)
    # A folder for each run, so that tomorrow's file of the same name replaces nothing.
    parts = [to_folder.strip("/"), facts["date"], str(facts["number"]), key.rpartition("/")[2]]
    to_key = "/".join(filter(None, parts))
    return {"bucket": bucket, "key": key, "to_bucket": to_bucket, "to_key": to_key}


class CopyOfAnySize(S3CopyObjectOperator):
    """Airflow's own makes one CopyObject call, which S3 refuses above 5 GB."""

    def execute(self, context: Context) -> None:
        context["ti"].xcom_push("version", _version(context))
        s3.copy(self.hook.conn, **context["ti"].xcom_pull("plan"))


def refuse_if_replaced(context: Context) -> None:
    if _version(context) not in (None, context["ti"].xcom_pull("copy", key="version")):
        job.report(context, detail="The object was replaced after its copy, and is left in place")
        raise RuntimeError("Deleting it would lose the newer object")


def _version(context: Context) -> str | None:
    move = context["ti"].xcom_pull("plan")
    found = S3Hook().head_object(move["key"], move["bucket"])
    return found["ETag"] if found else None


@task
def announce(move: Any) -> None:
    context = get_current_context()
    moved = f"s3://{move['to_bucket']}/{move['to_key']}"
    if topic := job.params(context).get("topic"):
        kafka.send(context, topic, {"file": moved})
    job.report(context, values={"MOVED_FILE": moved})


with job.template("s3_intake") as dag:
    move: Any = plan()
    # Rescheduling gives the worker back between looks.
    wait = S3KeySensor(
        task_id="wait",
        bucket_name=move["bucket"],
        bucket_key=move["key"],
        mode="reschedule",
        poke_interval=30,
        timeout=3600,
    )
    copy = CopyOfAnySize(
        task_id="copy",
        source_bucket_name=move["bucket"],
        source_bucket_key=move["key"],
        dest_bucket_name=move["to_bucket"],
        dest_bucket_key=move["to_key"],
    )
    delete = S3DeleteObjectsOperator(
        task_id="delete", bucket=move["bucket"], keys=move["key"], pre_execute=refuse_if_replaced
    )
    wait >> copy >> delete >> announce(move)
