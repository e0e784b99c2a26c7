#!/usr/bin/env bash
# Airflow's series reach Prometheus through this. Neither Debian nor conda-forge packages it.
set -euo pipefail
export GOBIN="${DUEOUT_SERVICES:-$HOME/.cache/dueout-services}/statsd"

[ -x "$GOBIN/statsd_exporter" ] || go install github.com/prometheus/statsd_exporter@v0.31.0
