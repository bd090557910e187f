# make build   .venv, with the lodrt package, lodrt-run and lodrt-serve
# make demo    teach a model to pronounce English
# make test    the C++ and Python tests, on the CPU and on an emulated GPU, and the docs' examples
# make test-torch the tests of lodrt.torch, beside the benchmark's PyTorch
# make test-arm the kernels and the released files on 64-bit Arm, emulated
# make bench   the speed beside PyTorch, ONNX Runtime and OpenVINO
# make bench-server lodrt-serve's speed beside an asyncio server, and its memory under bad clients
# make figures puts the last runs of those two into docs/performance.md and README.md
# make wheel   a wheel in build/wheel that holds its native libraries
# make lint    clang-format, clang-tidy, ruff and mypy
# make sanitize the C++ tests under ASan and UBSan, and the threaded ones and the server's under TSan
# make fuzz    the five fuzz targets, for FUZZ_SECONDS each
# Each installs what it lacks. PYTHON chooses the interpreter of a new .venv.

PYTHON ?= python3
# Older releases also search the system's headers, and take over twice as long.
CLANG_TIDY ?= clang-tidy-22
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= model program fluid json_lines request

CMAKE_DIR := build/cmake
ARM_DIR := build/arm
FUZZ_DIR := build/sanitize-address
EMULATION := $(CURDIR)/$(CMAKE_DIR)/tests/cuda_emulation
# Another name once MPI is there, so that its library gets built.
INSTALLED = $(CMAKE_DIR)/installed$(if $(shell command -v mpicxx),-with-mpi)
STAMPS := .venv/stamps
PIP := .venv/bin/python -m pip --disable-pip-version-check
# The package is built in the folder that the C++ tests use, so the core is compiled once.
THIS_PACKAGE := --no-build-isolation . \
  --config-settings=build-dir=$(CMAKE_DIR) --config-settings=cmake.define.LODRT_BUILD_TESTS=ON
# A few tests take most of the time, so a worker that runs out takes over from the others.
PARALLEL := --quiet --numprocesses=auto --maxprocesses=8 --dist=worksteal
DOCTESTS := --quiet -p tests.support.doctest_names --doctest-glob='*.md' --doctest-modules

PACKAGES := $(shell sed -En "s/^([a-z]+|$$(uname -m))://p" debian-packages.txt)
LIBRARIES := $(filter-out protobuf-compiler,$(shell sed -n 's/^libraries://p' debian-packages.txt))

FOLDERS := proto platform memory framework operators engine distributed fluid api runner server python
# The folders are listed too, so that deleting a file counts as a change.
SOURCES = CMakeLists.txt dependencies.cmake pyproject.toml \
  $(shell find $(FOLDERS) -name __pycache__ -prune -o -print)
CXX_FILES = $(shell find $(FOLDERS) tests benchmarks examples -regextype egrep -regex '.*\.(c|cc|cuh|h|hpp)')

# Several makes may run in one tree. Whatever writes to .venv or the build folder takes turns.
LOCKED := flock Makefile
UPDATE := $(LOCKED) $(MAKE) --no-print-directory --silent

.NOTPARALLEL:
.PHONY: build mpi demo test test-torch test-arm bench bench-server figures wheel lint sanitize fuzz clean
.PHONY: sanitize-address sanitize-thread sanitize-server configure-address configure-thread

build:
	@$(LOCKED) scripts/install_packages.sh $(PACKAGES)
	@$(UPDATE) $(INSTALLED)

# lodrt needs no MPI, but its tests and linters do.
mpi:
	@$(LOCKED) scripts/install_packages.sh libopenmpi-dev openmpi-bin

demo: build
	@$(UPDATE) $(STAMPS)/group-demo
	.venv/bin/python examples/pronounce.py

test: mpi build
	@$(UPDATE) $(STAMPS)/group-test $(STAMPS)/lac $(STAMPS)/silero build/nginx
	-@$(LOCKED) .venv/bin/python scripts/fetch_pyannote.py
	$(LOCKED) cmake --build $(CMAKE_DIR)
	ctest --test-dir $(CMAKE_DIR) --output-on-failure --no-tests=error --progress
	.venv/bin/python -m pytest $(PARALLEL)
	.venv/bin/python -m pytest $(DOCTESTS) --ignore-glob='*/lodrt/torch' --pyargs lodrt \
	  README.md $(filter-out docs/reference.md docs/pytorch.md,$(wildcard docs/*.md))
	LD_LIBRARY_PATH=$(EMULATION) FLAGS_cuda_jit=false .venv/bin/python -m pytest $(PARALLEL) \
	  --device=cuda tests/operators tests/engine tests/cuda

test-torch: build
	@$(UPDATE) $(STAMPS)/group-test $(STAMPS)/group-test-torch
	$(LOCKED) .venv/bin/python scripts/make_torch_environment.py
	build/torch/bin/python -m pytest --quiet tests/torch
	build/torch/bin/python -m pytest $(DOCTESTS) --pyargs lodrt.torch docs/pytorch.md

test-arm: build
	@$(LOCKED) scripts/install_packages.sh g++-aarch64-linux-gnu qemu-user
	@$(UPDATE) $(STAMPS)/group-test $(ARM_DIR)/root
	cmake -S . -B $(ARM_DIR) -G Ninja --toolchain tests/arm/toolchain.cmake -DLODRT_CUDA=OFF \
	  -DLODRT_MPI=OFF -DLODRT_BUILD_SERVER=OFF
	cmake --build $(ARM_DIR)
	.venv/bin/python -m pytest $(PARALLEL) tests/arm --arm-build=$(ARM_DIR)

bench: build
	@$(UPDATE) $(STAMPS)/group-demo
	-@$(LOCKED) .venv/bin/python scripts/fetch_pyannote.py
	.venv/bin/python benchmarks/run.py

bench-server: build
	.venv/bin/python benchmarks/server_speed.py
	.venv/bin/python benchmarks/server_soak.py

figures:
	@$(UPDATE) $(STAMPS)/group-chart
	.venv/bin/python benchmarks/publish.py

# Our libraries are in the package already, and a second core would define every flag twice. cuBLAS,
# NVRTC, NCCL and MPI must match the user's driver and launcher, so they stay theirs.
wheel: build
	@$(UPDATE) $(STAMPS)/group-wheel
	rm -rf build/wheel build/bare-wheel
	$(LOCKED) $(PIP) wheel --quiet --no-deps --wheel-dir build/bare-wheel $(THIS_PACKAGE)
	PATH="$(CURDIR)/.venv/bin:$$PATH" auditwheel repair --wheel-dir build/wheel \
	  --exclude 'liblodrt*' --exclude 'libcublas*' --exclude 'libnvrtc*' --exclude 'libnccl*' \
	  --exclude 'libmpi*' build/bare-wheel/*.whl
	.venv/bin/python scripts/add_licences.py build/wheel/*.whl

lint: mpi build
	@$(LOCKED) scripts/install_packages.sh clang-format $(CLANG_TIDY)
	@$(UPDATE) $(STAMPS)/group-lint
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	@echo clang-format && clang-format --dry-run --Werror $(CXX_FILES)
	@echo clang-tidy && printf '%s\n' $(filter %.cc,$(filter-out benchmarks/% examples/%,$(CXX_FILES))) | \
	  xargs -n 1 -P "$$(nproc)" $(CLANG_TIDY) -p $(CMAKE_DIR) --quiet --warnings-as-errors='*'
	@$(CLANG_TIDY) --quiet --warnings-as-errors='*' benchmarks/*/*.cc -- -std=c++20 -I. -Ibenchmarks
	@$(CLANG_TIDY) --quiet --warnings-as-errors='*' examples/embedding/*.cc -- -std=c++17 -Iapi
	@$(CLANG_TIDY) --quiet --warnings-as-errors='*' examples/embedding/*.c -- -std=c99 -Iapi

sanitize: sanitize-address sanitize-thread sanitize-server

sanitize-address sanitize-thread: sanitize-%: configure-%
	cmake --build build/$@ --target lodrt_tests
	ctest --test-dir build/$@ --tests-regex lodrt_tests --output-on-failure --no-tests=error --progress

sanitize-server: build configure-thread
	@$(UPDATE) $(STAMPS)/group-test build/nginx
	cmake --build build/sanitize-thread --target lodrt-serve
	.venv/bin/python -m pytest $(PARALLEL) --server=build/sanitize-thread/server/lodrt-serve tests/server

# The corpus is kept, so each run goes on from the last. The first finding ends the run.
# With so many features, the entropic schedule would take a third of the time.
fuzz: configure-address
	cmake --build $(FUZZ_DIR) --target fuzzers
	$(FUZZ_DIR)/tests/fuzz/make_seeds $(FUZZ_DIR)/corpus
	for target in $(FUZZ_TARGETS); do \
	  ASAN_OPTIONS=quarantine_size_mb=16:malloc_context_size=4 \
	  $(FUZZ_DIR)/tests/fuzz/$${target}_fuzzer $(FUZZ_DIR)/corpus/$$target \
	    -max_total_time=$(FUZZ_SECONDS) -timeout=20 -entropic=0 -detect_leaks=0 -print_funcs=0 \
	    -print_final_stats=1 -artifact_prefix=$(FUZZ_DIR)/$$target- || exit; \
	done

configure-address configure-thread: configure-%:
	@$(LOCKED) scripts/install_packages.sh $(PACKAGES) clang libclang-rt-dev llvm
	cmake -S . -B build/sanitize-$* -G Ninja -DCMAKE_CXX_COMPILER=clang++ -DLODRT_SANITIZER=$*

clean:
	rm -rf build .venv

# The libraries for Arm are unpacked, not installed, so the system's own stay as they are.
$(ARM_DIR)/root: debian-packages.txt
	rm -rf $@ $@.new
	scripts/unpack_packages.sh $@.new arm64 $(LIBRARIES) libgtest-dev libgmock-dev
	mv $@.new $@ && touch $@

build/nginx:
	scripts/fetch_nginx.sh $@

$(STAMPS)/venv:
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	$(PIP) install --quiet 'pip>=25.1'
	mkdir -p $(STAMPS) && touch $@

$(STAMPS)/group-%: pyproject.toml $(STAMPS)/venv
	echo "Installing the Python packages of the group '$*'"
	$(PIP) install --quiet --group $*
	touch $@

# The tests run LAC on lodrt.fluid, so it comes without the Paddle that it asks for. Its setup.py
# imports pkg_resources, which later releases of setuptools lack.
$(STAMPS)/lac: $(STAMPS)/venv
	echo 'setuptools<81' > $@.constraints
	$(PIP) install --quiet 'pip>=25.3'
	$(PIP) install --quiet --no-deps --build-constraint $@.constraints lac==2.1.2
	touch $@

# The tests need only its ONNX files, and not the PyTorch that it asks for.
$(STAMPS)/silero: $(STAMPS)/venv
	$(PIP) install --quiet --no-deps silero-vad==6.3
	touch $@

# The stamp has the time of the start, so a file that is edited during the build is built again.
$(INSTALLED): $(SOURCES) $(STAMPS)/group-build
	echo "Building lodrt. The first time takes a few minutes."
	mkdir -p $(CMAKE_DIR) && touch $@.started
	$(PIP) install --verbose $(THIS_PACKAGE)
	mv $@.started $@
