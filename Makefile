LAB := tests/lab/lab
# Tests have a lab of their own, so they leave the demo's alone.
TEST_LAB := LAB_NAME=nodepool-test tests/lab/with-lab
# `make test LAB_FLAGS=--light` needs no root, and `LAB_FLAGS=` skips the VMs.
LAB_FLAGS ?= --guests
# `make test-cluster TESTS=pools::` runs only the tests with that in their names.
TESTS ?=
# Cluster tests mostly wait, so more run at once than there are cores.
CLUSTER_TESTS := cargo test --locked --test cluster --
# Offline tests that need something from outside are ignored, and run by name where it is there. CI installs PyYAML.
MET = $(if $(wildcard ../shared/data),::shared_data_) $(if $(shell command -v kubectl),oracles::kubectl_) \
  $(if $(CI)$(shell $${PYTHON:-python3} -c 'import yaml; print(1)' 2>/dev/null),oracles::pyyaml_)
# The oldest Kubernetes that nodepool claims to run on.
OLDEST := 1.30.3

.PHONY: build demo stop test test-offline test-cluster test-faults test-oldest test-guests test-histories test-links test-usage test-upgrade test-zuul test-clients bench chaos fuzz lint generate dist

build:
	cargo build --locked --release

demo:
	$(LAB) up
	$(LAB) run tests/lab/demo

stop:
	$(LAB) down

test: test-offline test-cluster test-faults

test-offline:
	cargo test --locked
	$(if $(strip $(MET)),cargo test --locked --test offline -- --ignored $(MET))

test-cluster:
	$(TEST_LAB) $(LAB_FLAGS) -- $(CLUSTER_TESTS) --test-threads=8 $(TESTS)

test-faults:
	PYTHONPATH=tests/lab $(TEST_LAB) $(filter --light,$(LAB_FLAGS)) -- python3 -m chaos --quick --requests 100

# It has no guests and lacks newer features on purpose, so those tests are ignored in CI too.
test-oldest:
	env -u CI LAB_KUBERNETES=$(OLDEST) $(TEST_LAB) $(filter --light,$(LAB_FLAGS)) -- $(CLUSTER_TESTS) --test-threads=8 $(TESTS)

test-guests:
	$(TEST_LAB) --guests -- $(CLUSTER_TESTS) --ignored --test-threads=2 guests:: sharing::

test-histories:
	NODEPOOL_SEEDS=0..10000 cargo test --locked --test offline every_promise
	NODEPOOL_SEEDS=0..300 cargo test --locked --test offline guarantees_go_first

test-links:
	PYTHONPATH=tests/lab $(TEST_LAB) --release --alone -- python3 -m links

test-usage:
	PYTHONPATH=tests/lab $(TEST_LAB) --alone -- python3 -m chaos.usage

test-upgrade:
	released=$$(tests/lab/upgrade/build-released) && for way in $(or $(TESTS),install helm); do \
	  PYTHONPATH=tests/lab $(TEST_LAB) --bare --guests --no-scc -- python3 -m upgrade "$$released" $$way || exit; \
	done

test-clients: test-zuul
	installed=$$(tests/lab/clients/install) && PYTHONPATH=tests/lab $(TEST_LAB) -- python3 -m clients "$$installed" $(TESTS)

test-zuul:
	python=$$(tests/lab/zuul_ci/install) && PYTHONPATH=tests/lab $(TEST_LAB) --guests -- \
	  "$$python" -m unittest -v zuul_ci.test_protocol zuul_ci.test_jobs

bench:
	cargo clean --release && bash -c 'time cargo build --locked --release --workspace --timings'
	PYTHONPATH=tests/lab $(TEST_LAB) --release --alone -- python3 -m bench nodes jobs
	python=$$(tests/lab/zuul_ci/install) && PYTHONPATH=tests/lab $(TEST_LAB) --release --alone -- "$$python" -m zuul_ci.bench
	PYTHONPATH=tests/lab $(TEST_LAB) --release --alone --light -- python3 -m bench reviews creates handovers
	PYTHONPATH=tests/lab $(TEST_LAB) --release --alone --light -- python3 -m bench crowds
	PYTHONPATH=tests/lab $(TEST_LAB) --release --alone --light -- python3 -m bench scale
	PYTHONPATH=tests/lab $(TEST_LAB) --release --alone --light -- python3 -m bench memory
	cargo test --locked --test offline -- --include-ignored --nocapture --test-threads=1 \
	  a_flood_costs ten_thousand_nodes $(if $(wildcard ../shared/data),shared_data_trace)

chaos:
	PYTHONPATH=tests/lab $(TEST_LAB) --release -- python3 -m chaos

fuzz:
	tests/fuzz/run

lint:
	cargo fmt --check
	cargo clippy --locked --all-targets --features nodepool/fuzz -- -D warnings
	cargo clippy --locked --test cluster --features nodepool/fuzz -- -D warnings
	git grep -lE '^#!.*(/| )(ba)?sh$$|^# shellcheck shell=' -- ':!*.rs' ':!*.md' | xargs shellcheck --external-sources --source-path=SCRIPTDIR
	cd tests/lab && ruff check && ruff format --check && mypy --strict .

generate:
	UPDATE_GENERATED=1 cargo test --locked current

dist:
	packaging/dist
