# Sourced by the other scripts. `prepare PURPOSE` (demo, test, newest or lint) sets $PYTHON to an
# interpreter that has what the purpose needs: the current one if it does, else one in .venv, set up
# on demand. `prepare demo cpu` leaves the GPU stack out.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PYTHONPATH="$ROOT${PYTHONPATH:+:$PYTHONPATH}"
# Modules are byte-compiled as they are first imported, which is quicker than pip doing them all.
unset PYTHONDONTWRITEBYTECODE
TORCH_VERSION=2.13.0

# The newest CUDA release that the driver runs. Nothing if there is no GPU.
driver_cuda() {
  nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]* Version: *\([0-9]*\).*/\1/p' | head -n 1 || true
}

has_modules() {
  "$1" - "${@:2}" 2>/dev/null <<'PY'
import importlib.util, os, sys, tempfile
if sys.version_info < (3, 11) or not all(map(importlib.util.find_spec, sys.argv[1:])):
    sys.exit(1)
if "cupy" in sys.argv:
    from cudnn_ops._runtime import libraries
    with tempfile.TemporaryDirectory() as cache:  # no install would fix an unwritable one
        os.environ["CUPY_CACHE_DIR"] = cache
        libraries.nvrtc(), libraries.headers()  # these raise if the stack is old, partial or mixed
PY
}

# Creates the environment of $VENV_PYTHON, unless it is there.
make_venv() {
  has_modules "$VENV_PYTHON" pip && return
  local candidate
  for candidate in "$PYTHON" python3.14 python3.13 python3.12 python3.11; do
    if has_modules "$candidate" venv ensurepip; then
      "$candidate" -m venv "${VENV_PYTHON%/bin/python}"
      return
    fi
  done
  echo "cudnn_ops needs Python 3.11 or later, with venv (on Debian: apt install python3-venv)." >&2
  echo "Install it, or point PYTHON at it." >&2
  return 1
}

pip_install() {
  "$VENV_PYTHON" -m pip install --quiet --disable-pip-version-check --no-compile "$@"
}

# The CUDA 12 and 13 wheels overwrite each other, so an environment keeps the set that it has.
installed_extra() {
  local major
  for major in 12 13; do
    if "$VENV_PYTHON" -m pip show --quiet "cupy-cuda${major}x" 2>/dev/null; then
      echo "cu$major"
      return
    fi
  done
}

# PyTorch is the tests' outside oracle. Its default build brings CUDA 13, which must never sit beside
# CUDA 12. So take a CPU build where pip can find one, and else the default build with CUDA 13.
install_torch() {
  has_modules "$VENV_PYTHON" torch && return
  pip_install "torch==$TORCH_VERSION+cpu" 2>/dev/null && return
  if [ "$DRIVER" = 12 ] || [ "$(installed_extra)" = cu12 ]; then
    echo "pip finds no CPU build of PyTorch, so the tests that compare with it will be skipped." >&2
  else
    pip_install "torch==$TORCH_VERSION"
    GPU_EXTRA=cu13
  fi
}

prepare() {
  local purpose=$1 modules=(numpy ml_dtypes packaging) extras=$1
  PYTHON=${PYTHON:-python3} VENV_PYTHON=$ROOT/.venv/bin/python DRIVER=$(driver_cuda) GPU_EXTRA=
  if [ "${2:-}" = cpu ]; then DRIVER=; fi
  case $purpose in
    demo) modules+=(PIL ${DRIVER:+cupy}) ;;
    test)
      modules+=(PIL cv2 pytest xdist hypothesis scipy dask distributed zarr xarray nibabel skimage)
      modules+=(jax cupy nvidia.cudnn torch transformers expecttest monai kornia)
      ;;
    newest) modules+=(uv) extras=test-newest ;;
    lint) modules+=(ruff mypy clang_format) ;;
  esac
  has_modules "$PYTHON" "${modules[@]}" && return
  if ! has_modules "$VENV_PYTHON" "${modules[@]}"; then
    echo "Setting up $ROOT/.venv for the $purpose. The first time takes a few minutes." >&2
    make_venv || return
    if [[ " ${modules[*]} " == *" cupy "* ]]; then
      if [ "${DRIVER:-12}" -ge 13 ]; then GPU_EXTRA=cu13; else GPU_EXTRA=cu12; fi
      if [ "$purpose" = test ]; then install_torch; fi
      local installed
      installed=$(installed_extra)
      extras+=,${installed:-$GPU_EXTRA}
    fi
    # These packages require PyTorch, and would bring its default build.
    if [ "$purpose" = test ] && has_modules "$VENV_PYTHON" torch; then extras+=,test-torch; fi
    pip_install --editable "$ROOT[$extras]" || return
  fi
  PYTHON=$VENV_PYTHON
}
