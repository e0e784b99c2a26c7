#!/usr/bin/env bash
set -euo pipefail

command -v curl >/dev/null || apt-get install -y -qq --no-install-recommends curl
