# Each target installs what it lacks, then drives CMake. docs/development.md describes them.

DEVICE ?= cpu
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
INSTALL = scripts/install.sh
BUILD = MAKEFLAGS=--no-print-directory CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) cmake --build
CONFIGURE = >/dev/null cmake -S .
# Without RULE_MESSAGES=OFF, make starts CMake to announce each file.
STRICT = -DADJOIN_TESTS=ON -DADJOIN_WERROR=ON -DCMAKE_RULE_MESSAGES=OFF
DEMO = examples/lynx_hare/lynx_hare
export PATH := $(CURDIR)/.tools/venv/bin:$(PATH)
# The tests start hundreds of Pythons, each of which would compile NumPy's source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: all install demo test-build test test-install test-drivers test-slow test-sanitized \
	test-threads fuzz-parsers lint bench clean
.NOTPARALLEL:

all:
	@$(INSTALL) build cpu python
	@$(CONFIGURE) -B build
	@$(BUILD) build --target products

# CMake reads DESTDIR from the environment. An earlier `sudo make install` left the manifest to root.
install:
	@$(INSTALL) build cpu
	@$(CONFIGURE) -B build
	@$(BUILD) build --target installable
	@rm -f build/install_manifest.txt
	cmake --install build --prefix "$(PREFIX:~/%=$(HOME)/%)"

demo:
	@$(INSTALL) build $(DEVICE)
	@$(CONFIGURE) -B build
	@$(BUILD) build --target adjoin_command lynx_hare
	build/lynx_hare $(DEMO).py $(DEMO).csv $(DEVICE) build/lynx_hare.svg

bench: all
	@$(INSTALL) bench
	@$(BUILD) build --target bench
	build/bench
	python3 bench/python_overhead.py
	python3 bench/rivals measure $(RIVALS)
	python3 bench/rivals report --chart build/rivals.svg

# What only running the tests needs is installed during the build.
test-build:
	@$(INSTALL) development
	@$(CONFIGURE) -B build $(STRICT)
	@$(INSTALL) test $(NEEDS) & $(BUILD) build; status=$$?; wait; exit $$status

test: test-build
	python3 tests/run_c_tests.py build -j $(JOBS)
	python3 -m pytest -q -n $(JOBS) --dist worksteal -m "not slow"

test-install: NEEDS = packages drivers
test-install: test-build
	python3 -m pytest -q -n $(JOBS) --dist loadfile tests/install

test-drivers: NEEDS = drivers
test-drivers: test-build
	python3 scripts/drivers.py -j $(JOBS) $(ENTRIES)

test-slow: test-build
	python3 -m pytest -q -s -m slow

# To record a whole stack at each of LLVM's allocations is slow; the caller is recorded still.
test-sanitized: export ASAN_OPTIONS ?= malloc_context_size=2
test-sanitized:
	@$(INSTALL) test
	@$(CONFIGURE) -B build/sanitized $(STRICT) -DADJOIN_SANITIZE=ON \
		-DCMAKE_DISABLE_FIND_PACKAGE_Python=ON
	@$(BUILD) build/sanitized
	ADJOIN_TEST_PTXAS=off python3 tests/run_c_tests.py build/sanitized -j $(JOBS)
	ADJOIN_COMMAND=build/sanitized/adjoin python3 -m pytest -q -n $(JOBS) \
		tests/test_command*.py tests/test_npy.py tests/parsers

fuzz-parsers: SECONDS ?= 1200
fuzz-parsers: all
	@$(INSTALL) parsers
	@$(CONFIGURE) -B build/parsers -DADJOIN_LIBFUZZER=ON -DCMAKE_C_COMPILER=clang \
		-DCMAKE_DISABLE_FIND_PACKAGE_Python=ON
	@$(BUILD) build/parsers --target parsers
	python3 tests/parsers/run.py build/adjoin build/parsers $(SECONDS) $(READERS)

# TSAN=quick instruments only the code that has threads or drivers.
TSAN ?= whole
test-threads: test-build
	@$(BUILD) build --target tsan_$(TSAN)
	python3 tests/run_c_tests.py build -C Threads -R tsan_$(TSAN)

# It has a build folder of its own, so that it can run beside the tests.
lint: C_FILES = $(shell find include src fuzz cli python examples bench tests -name '*.[ch]')
lint:
	@$(INSTALL) lint
	@$(CONFIGURE) -B build/lint $(STRICT)
	@$(BUILD) build/lint --target generated_headers
	@echo clang-format; clang-format --dry-run --Werror $(C_FILES)
	ruff format --check --quiet
	ruff check --quiet
	mypy
	python3 scripts/check_layers.py
	@echo clang-tidy; ls -S $(filter %.c,$(C_FILES)) | \
		xargs -P $(JOBS) -n 1 clang-tidy -p build/lint --quiet --extra-arg=-fno-caret-diagnostics

clean:
	rm -rf build
