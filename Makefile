PYTHON ?= python3
BIN := .venv/bin
CORE := pyproject.toml CMakeLists.txt $(wildcard cpp/*.* cpp/*/*)
CXX_FILES := $(wildcard cpp/*.?pp cpp/*/*.?pp benchmarks/peers/*.cpp)

.PHONY: demo test lint sanitize bench bench-released

demo: .venv/.installed
	$(BIN)/manyfit info
	$(BIN)/manyfit sweep examples/data/coating.csv --target coating_pct \
		--inputs volume_ml,tio2_wt_pct,time_min,speed_rpm,temperature_k \
		--hidden 0,1-15 --restarts 1000 --seed 0 --out demo-results --force

test: lint
	$(BIN)/pytest -n 2

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs Linux and GCC. With -S, Python skips the editable install and imports the sanitized copy.
sanitize: .venv/.dev
	MANYFIT_REQUIRE_NATIVE=1 $(BIN)/pip install --quiet --no-deps --upgrade \
		--target build/sanitized -Ccmake.define.MANYFIT_SANITIZE=ON \
		-Ccmake.define.MANYFIT_THIS_CPU=ON .
	PYTHONPATH=build/sanitized:$$($(BIN)/python -c "import site; print(site.getsitepackages()[0])") \
		LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 $(BIN)/python -S -m pytest -q --capture=sys tests/test_kernels.py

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
	$(PYTHON) -m venv .venv

.venv/.installed: $(CORE) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: $(CORE) | $(BIN)/pip
	MANYFIT_WERROR=ON $(BIN)/pip install --quiet --editable ".[dev]"
	touch .venv/.installed $@
