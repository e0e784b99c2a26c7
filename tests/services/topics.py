from confluent_kafka.admin import AdminClient, NewTopic


def limit_size(kafka, topic, most_bytes):
    """Create the topic with a limit on the size of a message."""
    admin = AdminClient({"bootstrap.servers": kafka.servers})
    wanted = NewTopic(topic, config={"max.message.bytes": str(most_bytes)})
    admin.create_topics([wanted])[topic].result()
