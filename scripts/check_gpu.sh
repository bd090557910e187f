#!/bin/bash
# Builds lodrt with no network, and checks it on this machine's GPU. See docs/contributing.md.
# shellcheck disable=SC2317  # The stages are called by name.
set -euo pipefail

USAGE="Usage: $0 DIR [--out FOLDER] [--build-only | --only STAGE,...] [--minutes N]"
STAGES=(build suites memcheck racecheck demo rows)
# A stage may take its share of the time that is left, so what one saves goes to those after it.
declare -A SHARE=([build]=36 [suites]=16 [memcheck]=12 [racecheck]=7 [demo]=7 [rows]=22)

root=$(realpath "$(dirname "$0")/..")
scratch=$root/build/gpu-check
python=$scratch/venv/bin/python

stage_build() {
  nvcc --version
  c++ --version
  cmake --version
  python3 --version

  # The new environment sees python3's packages after its own, even if python3 is in one itself.
  python3 -m venv --clear --without-pip "$scratch/venv"
  python3 -c 'import site; print(*site.getsitepackages(), sep="\n")' \
    >"$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/machine.pth"
  local install=("$python" -m pip install --no-index --no-deps --ignore-installed --no-cache-dir)
  "${install[@]}" --quiet "$dependencies"/wheels/*.whl

  # No stage uses the server, and Boost is too large to bring along.
  PKG_CONFIG_SYSROOT_DIR=$dependencies PKG_CONFIG_LIBDIR=$libraries/pkgconfig \
    "${install[@]}" --verbose --no-build-isolation "$root" \
    --config-settings=build-dir="$scratch/cmake" \
    --config-settings=cmake.define.LODRT_CUDA=ON \
    --config-settings=cmake.define.LODRT_BUILD_SERVER=OFF \
    --config-settings=cmake.define.CMAKE_PREFIX_PATH="$dependencies/usr" \
    --config-settings=cmake.define.CMAKE_CUDA_ARCHITECTURES="${CUDAARCHS:-native}"
  "$python" -c 'import lodrt; print("Installed", lodrt.__file__)'
}

# The machine's own pytest plugins stay out: the suites treat their warnings as errors.
export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
pytest=("$python" -m pytest --quiet --tb=short -p no:cacheprovider --device=cuda)

stage_suites() {
  nvidia-smi
  "${pytest[@]}" -p xdist.plugin --numprocesses=auto --maxprocesses=12 --dist=worksteal \
    --maxfail=50 tests/operators tests/engine tests/cuda tests/torch \
    --ignore tests/torch/test_onnx.py \
    --deselect tests/torch/test_process.py::test_the_example_learns_and_the_runner_agrees
}

# sanitize TOOL TESTS... runs each argument's tests in a process of their own, all at once. The
# sanitizer's cost is by the launch, so the tests with the most launches are left out. So is the
# one that runs out of memory on purpose, since the sanitizer counts a refused call as an error.
sanitize() {
  local many_launches='test_gradients or no_length_is_baked or sum_and_mean or uses_the_same_mask'
  printf 'tests/%s\n' "${@:2}" | xargs --max-args=1 --max-procs=0 \
    compute-sanitizer --tool="$1" --error-exitcode=1 --print-limit=20 "${pytest[@]}" --maxfail=5 \
    -k "not ($many_launches or nccl or out_of_memory)"
}

stage_memcheck() {
  sanitize memcheck cuda engine/test_{random_shapes,worked_cases}.py \
    operators/{structured/test_ctc,indexing/test_lookups,products/test_products,shape/test_rows}.py \
    operators/math/test_{dropout,elementwise}.py operators/sequence/test_{segments,sequences}.py
}

stage_racecheck() {
  sanitize racecheck cuda/test_device.py::test_training_follows_the_cpu \
    cuda/test_compiled.py::test_a_row_program_gives_the_cpus_values \
    'cuda/test_compiled.py::test_a_loop_and_its_gradient_are_one_kernel_each[reductions]' \
    operators/structured/test_ctc.py::test_extreme_scores \
    operators/shape/test_rows.py::test_reductions_read_no_lane_past_the_row \
    operators/sequence/test_segments.py::test_init_enters_once_among_skewed_lengths \
    operators/sequence/test_sequences.py::test_pools_match_numpy
}

stage_demo() {
  cd "$scratch"
  "$python" "$root/examples/pronounce.py" cuda | tee demo.txt
  if ! grep -qF '{"letters":"seed"} -> {"phonemes":["S","IY","D"]}' demo.txt; then
    echo 'The model did not learn to say "seed".'
    return 1
  fi
}

stage_rows() {
  "$python" benchmarks/run.py --device cuda --repeats 5 --json "$out/bench.json"
}

refuse() {
  printf '%s\n' "$@" >&2
  exit 2
}

folder='' out=$scratch/results minutes=10 chosen=("${STAGES[@]}")
while [ $# -gt 0 ]; do
  case $1 in
    --out | --only | --minutes) [ -n "${2-}" ] || refuse "$1 needs a value." "$USAGE" ;;&
    --out) out=$2 && shift ;;
    --only) IFS=, read -ra chosen <<<"build,$2" && shift ;;
    --minutes) minutes=$2 && shift ;;
    --build-only) chosen=(build) ;;
    --help) echo "$USAGE" && exit ;;
    -*) refuse "$1 is not an option." "$USAGE" ;;
    *) if [ -z "$folder" ]; then folder=$1; else refuse "$USAGE"; fi ;;
  esac
  shift
done
[ -n "$folder" ] || refuse "$USAGE"
[[ $minutes =~ ^[1-9][0-9]*$ ]] || refuse "--minutes is $minutes. Give a whole number from 1."
[ -d "$folder/wheels" ] || refuse "$folder was not made by fetch_gpu_dependencies.sh. Run that."
for name in "${chosen[@]}"; do
  [[ " ${STAGES[*]} " == *" $name "* ]] || refuse "'$name' is not one of the stages: ${STAGES[*]}."
done

stages=() shares=0
for name in "${STAGES[@]}"; do
  [[ " ${chosen[*]} " == *" $name "* ]] || continue
  stages+=("$name") shares=$((shares + SHARE[$name]))
done

dependencies=$(realpath "$folder")
libraries=$dependencies/usr/lib/$(uname -m)-linux-gnu
export PATH=$dependencies/usr/bin:$PATH
export LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export PYTHONUNBUFFERED=1

mkdir -p "$scratch" "$out"
out=$(realpath "$out")
for name in "${STAGES[@]/%/.log}" bench.json summary.txt; do rm -f "$out/$name"; done
cd "$root"

# timeout runs programs, so a stage gets a shell of its own, with these definitions.
definitions=$(declare -f && declare -p root scratch python pytest dependencies libraries out)
deadline=$((minutes * 60 - 20))
status=0 built=yes
for name in "${stages[@]}"; do
  start=$SECONDS
  limit=$(((deadline - start) * SHARE[$name] / shares)) shares=$((shares - SHARE[$name]))
  verdict="not run, as the build failed"
  if [ $built = yes ]; then
    echo "Running $name for at most $limit s. Its log is $out/$name.log."
    timeout --kill-after=3 $((limit > 0 ? limit : 1)) \
      bash -euo pipefail -c "$definitions; stage_$name" >"$out/$name.log" 2>&1 &
    # timeout leaves the terminal's process group, so Ctrl-C has to be passed on.
    trap 'kill $!; exit 130' INT TERM
    if wait $!; then
      verdict=passed
    else
      verdict=FAILED status=1
      [ $((SECONDS - start)) -lt "$limit" ] || verdict="FAILED: out of time"
      [ "$name" != build ] || built=no
      printf '%s\n' "$(tail -n 15 "$out/$name.log")"
    fi
  fi
  printf '%-10s %4d s  %s\n' "$name" $((SECONDS - start)) "$verdict" >>"$out/summary.txt"
done

echo
[ ! -f "$out/bench.json" ] || grep -E '^(row|infer|train)\b' "$out/rows.log"
cat "$out/summary.txt"
exit $status
