"""A Kafka message from a template."""

import json
from typing import Any

from airflow.sdk import Connection, Context
from confluent_kafka import KafkaError, KafkaException, Producer

from dueout_jobs import job


def send(context: Context, topic: str, content: dict[str, Any]) -> None:
    """Returns once it is acknowledged. The extras of kafka_default are librdkafka's settings."""
    facts = job.facts(context)
    about = {name: facts.get(name) for name in ("job", "number", "schid", "client", "date")}
    errors: list[KafkaError | None] = []
    settings = Connection.get("kafka_default").extra_dejson
    producer = Producer({**settings, "enable.idempotence": True})
    producer.produce(
        topic,
        json.dumps(about | content),
        key=about["job"],
        headers={"id": context["run_id"]},
        on_delivery=lambda error, _: errors.append(error),
    )
    # In short waits, so that a KILL is noticed. It gives up at message.timeout.ms.
    while producer.flush(1):
        job.report(context, detail=f"Waiting for Kafka to take a message on {topic}")
    (error,) = errors
    if error:
        job.report(context, detail=f"Kafka did not take a message on {topic}: {error.str()}")
        raise KafkaException(error)
