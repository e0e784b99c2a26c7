#!/usr/bin/env bash
set -euo pipefail

command -v git >/dev/null || apt-get install -y -qq --no-install-recommends git
