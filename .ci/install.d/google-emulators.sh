#!/usr/bin/env bash
# Emulators of Cloud Storage and BigQuery, in an environment of their own.
set -euo pipefail
google="${DUEOUT_SERVICES:-$HOME/.cache/dueout-services}/google"
duckdb=1.5.5  # The last whose extensions are on PyPI. A later local-bigquery needs a later one.

[ -d "$google/.duckdb" ] && exit
.venv/bin/uv venv --quiet --clear --python .venv/bin/python "$google"
.venv/bin/uv pip install --quiet --python "$google/bin/python" \
    gcp-storage-emulator==2026.7.19 local-bigquery==0.3.2 "duckdb==$duckdb" \
    "duckdb-extension-ducklake==$duckdb" "duckdb-extension-spatial==$duckdb"

# The tests give the emulator this home, so DuckDB finds its extensions and downloads nothing.
# It checks their signatures as it installs them.
HOME="$google" "$google/bin/python" - <<'PYTHON'
import site
from pathlib import Path

import duckdb

for extension in Path(site.getsitepackages()[0]).glob("duckdb_extension_*/**/*.duckdb_extension"):
    duckdb.install_extension(str(extension))
PYTHON
