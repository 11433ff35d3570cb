#!/usr/bin/env bash
# Usage: scripts/check_install.sh [wheel] [sdist] [git]. The default is all three.
# Installs each form in a fresh environment outside the checkout, and runs the demo there, on the CPU.
# The wheel is first installed with no extra, where each optional part must name its own.
# The git form installs HEAD, so commit first.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
PYTHON=${PYTHON:-python3}
unset PYTHONPATH

if [ $# = 0 ]; then set -- wheel sdist git; fi
for form in "$@"; do
  case $form in
    wheel | sdist | git) ;;
    *) echo "Usage: scripts/check_install.sh [wheel] [sdist] [git]" >&2 && exit 2 ;;
  esac
done

SCRATCH=$(mktemp -d)
trap 'rm -rf "$SCRATCH"' EXIT

install_wheel() {
  "$VENV_PYTHON" -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir . "$ROOT"
  pip_install cudnn_ops-*.whl
  "$VENV_PYTHON" "$ROOT/scripts/check_installed.py" --bare
  pip_install "$(echo cudnn_ops-*.whl)[demo]"
}

install_sdist() {
  pip_install --target builder build
  PYTHONPATH=builder "$VENV_PYTHON" -m build --sdist --outdir . "$ROOT" >/dev/null
  pip_install "$(echo cudnn_ops-*.tar.gz)[demo,test]"
}

install_git() {
  pip_install pillow "git+file://$ROOT@$(git -C "$ROOT" rev-parse HEAD)"
}

# It holds the tracked files and no others, and the tests run from it.
check_sdist_contents() {
  diff --label tracked --label sdist --unified=0 <(git -C "$ROOT" ls-files | sort) \
    <(tar -tzf cudnn_ops-*.tar.gz | cut -d / -f 2- | grep -vx PKG-INFO | sort)
  mkdir unpacked
  tar -xzf cudnn_ops-*.tar.gz -C unpacked --strip-components 1
  cd unpacked
  "$VENV_PYTHON" -m pytest -q --collect-only | tail -n 1
  "$VENV_PYTHON" -m pytest -q cudnn_ops tests/*/test_{commands,demo,environment}.py
}

for form in "$@"; do
  echo "== $form"
  mkdir -p "$SCRATCH/$form"
  VENV_PYTHON=$SCRATCH/$form/venv/bin/python
  make_venv
  (
    cd "$SCRATCH/$form"
    "install_$form"
    "$VENV_PYTHON" "$ROOT/scripts/check_installed.py"
    if [ "$form" = sdist ]; then check_sdist_contents; fi
  )
done
