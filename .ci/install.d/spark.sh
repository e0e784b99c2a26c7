#!/usr/bin/env bash
# Spark gets an environment of its own: the provider's pyspark-client owns the same import name.
set -euo pipefail
spark="${DUEOUT_SERVICES:-$HOME/.cache/dueout-services}/spark"

command -v java >/dev/null || apt-get install -y -qq --no-install-recommends default-jre-headless
[ -x "$spark/bin/spark-submit" ] && exit
.venv/bin/uv venv --quiet --clear --python .venv/bin/python "$spark"
.venv/bin/uv pip install --quiet --python "$spark/bin/python" pyspark==4.3.0
