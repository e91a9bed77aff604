PYTHON ?= python3
BIN := .venv/bin
CORE := pyproject.toml CMakeLists.txt $(wildcard cpp/*.* cpp/*/*)
CXX_FILES := $(wildcard cpp/*.?pp cpp/*/*.?pp benchmarks/peers/*.cpp)
PACKAGES = $$($(BIN)/python -c "import site; print(site.getsitepackages()[0])")
LOWEST_TESTS ?= tests

.PHONY: demo test lint docs sanitize lowest bench bench-released

demo: .venv/.installed
	@echo "Training 6 architectures from 200 starts on each of 5 folds. The dryer is SIMULATED."
	$(BIN)/manyfit sweep examples/data/dryer.csv --target moisture,energy \
		--hidden 0,2,4,8,12,16 --restarts 200 --max-iter 100 --out demo-results --force
	@echo; echo "Finding the least energy that dries the powder to 4% at a feed of 45 kg/h."
	$(BIN)/manyfit optimize demo-results --minimize energy --target moisture=:4 --fix feed=45 --report
	@echo
	$(BIN)/manyfit export demo-results demo-results/calculator.xlsx --compact --force
	@echo; echo "Now open demo-results/report.html, and demo-results/calculator.xlsx."

test: lint
	$(BIN)/pytest -n 2

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/sphinx-build -q -W --keep-going -j 2 -d build/doctrees docs build/manual
	@echo "Open build/manual/index.html."

# Builds the core with these sanitizers, and runs these tests on it. It needs Linux and GCC.
# With -S, Python skips the editable install and imports that copy. ThreadSanitizer needs the fixed
# addresses that setarch gives.
define sanitized
	MANYFIT_REQUIRE_NATIVE=1 MANYFIT_THIS_CPU=ON $(BIN)/pip install --quiet --no-deps --upgrade \
		--target build/$(2) -Ccmake.define.MANYFIT_SANITIZE=$(1) .
	$(4) env PYTHONPATH=build/$(2):$(PACKAGES) OPENBLAS_NUM_THREADS=1 \
		LD_PRELOAD="$$($(CXX) -print-file-name=lib$(2).so) $$($(CXX) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS="halt_on_error=1 ignore_noninstrumented_modules=1" \
		$(BIN)/python -S -m pytest -q --capture=sys -k "not numba and not alike" $(3)
endef
comma := ,

sanitize: .venv/.dev
	$(call sanitized,address$(comma)undefined,asan,tests/test_kernels.py tests/test_loops.py)
	$(call sanitized,thread,tsan,tests/test_threads.py,$$(setarch -R true 2>/dev/null && echo setarch -R))

# The lowest version of each library that pyproject.toml allows, with the core that is already built.
lowest: .venv/.dev
	$(BIN)/pip install --quiet --no-compile --upgrade --only-binary :all: --target build/lowest \
		$$(sed -n '/^dependencies/,/^]/s/^  "\(.*\)>=\([^"]*\)".*/\1==\2/p' pyproject.toml)
	PYTHONPATH=$(CURDIR)/build/lowest $(BIN)/pytest -q -n 2 $(LOWEST_TESTS)

# Where these two are set, they keep the peers off OpenBLAS's fastest kernels.
bench: .venv/.dev
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/pytest benchmarks -q \
		--benchmark-min-rounds=3 --benchmark-quiet $(if $(DATA),--data=$(DATA))

bench-released: .venv/.dev build/0.1.0/bin/manyfit
	$(BIN)/python benchmarks/released.py build/0.1.0/bin/python $(if $(DATA),--data=$(DATA))

build/0.1.0/bin/manyfit:
	$(PYTHON) -m venv build/0.1.0
	git archive f010143 --prefix=manyfit/ --output build/0.1.0/source.tar
	build/0.1.0/bin/pip install --quiet build/0.1.0/source.tar onnx

$(BIN)/pip:
	@echo "Making a Python environment in .venv."
	@$(PYTHON) -m venv .venv

.venv/.installed: $(CORE) | $(BIN)/pip
	@echo "Installing manyfit, and compiling it for this CPU. This takes about two minutes, once."
	@(while sleep 5 && kill -0 $$$$ 2>/dev/null; do printf .; done) & \
		MANYFIT_THIS_CPU=ON $(BIN)/pip install --quiet --disable-pip-version-check --editable .; \
		status=$$?; kill $$!; echo; exit $$status
	@touch $@

.venv/.dev: $(CORE) | $(BIN)/pip
	@echo "Compiling manyfit for every CPU, and installing the tools. It takes a few minutes."
	MANYFIT_WERROR=ON $(BIN)/pip install --quiet --editable ".[dev]"
	@touch .venv/.installed $@
