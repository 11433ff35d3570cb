#!/usr/bin/env bash
# Usage: [UNPINNED=1] scripts/test_newest.sh [PYTEST OPTIONS]
# Runs the tests of PyTorch, the switches and JAX on the releases in .ci/requirements-newest.txt, or
# with UNPINNED on whichever are the latest. It sets up .venv-newest, and needs no GPU.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
prepare newest
cd "$ROOT"

pins=$(grep -v '^#' .ci/requirements-newest.txt) upgrade=
if [ -n "${UNPINNED:-}" ]; then pins=$(cut -d = -f 1 <<<"$pins") upgrade=--upgrade; fi
# pyenv's other Pythons are not on the PATH.
for folder in "${PYENV_ROOT:-$HOME/.pyenv}"/versions/*/bin; do PATH+=:$folder; done
"$PYTHON" -m uv venv --quiet --allow-existing --python '>=3.12' .venv-newest
"$PYTHON" -m uv pip install --quiet --python .venv-newest $upgrade $pins --editable '.[test,test-torch]'
"$PYTHON" -m uv pip freeze --quiet --python .venv-newest | grep -E '^(jax|numpy|scipy|torch|torchvision)='

exec .venv-newest/bin/python -m pytest -n auto --dist loadgroup "$@" \
  cudnn_ops/{jax,torch} tests/{pytorch,switch,jax_front,scipy_switch,launcher} tests/project/test_released.py \
  tests/all_operators/test_{fronts,record}.py tests/deformable/test_deformable.py::test_random_layers_are_torchvisions
