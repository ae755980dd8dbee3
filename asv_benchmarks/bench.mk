.PHONY: bench bench-once bench-compare bench-publish survey papers stand-ins

IN_BENCHMARKS := cd asv_benchmarks &&
ASV_HERE = $(IN_BENCHMARKS) $(abspath $(BIN))/asv machine --yes >/dev/null && \
	$(abspath $(BIN))/asv run -E existing:$(abspath $(BIN))/python --show-stderr
QUICK := --bench '^quick\.'

# BENCH is a regular expression that picks benchmarks, such as BENCH=GraphRecall.
bench: $(VENV)/.extra-test $(VENV)/.extra-bench
	$(ASV_HERE) --bench '$(or $(BENCH),.)'

# Shows that each quick benchmark still runs; the times mean nothing.
bench-once: $(VENV)/.core $(VENV)/.asv
	$(ASV_HERE) --quick $(QUICK)

# Builds two commits, and fails if the second is a fifth worse in any quick benchmark.
bench-compare: $(VENV)/.asv
	$(IN_BENCHMARKS) asv machine --yes >/dev/null && \
		asv continuous --factor 1.2 --split --interleave-rounds $(QUICK) $(or $(BASE),main) $(or $(HEAD),HEAD)

bench-publish: $(VENV)/.asv
	$(IN_BENCHMARKS) asv publish

survey: $(VENV)/.extra-test $(VENV)/.extra-bench
	$(IN_BENCHMARKS) python survey_table.py $(ARGS)

papers: $(VENV)/.extra-test
	$(IN_BENCHMARKS) python -m reproductions.tester_paper $(ARGS) && \
		python -m reproductions.classifier_paper $(ARGS)

# asv builds each commit for itself, so this needs no compiled core.
$(VENV)/.asv:
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet asv virtualenv
	touch $@

# Fits the corrections for query recall without queries, and tests them on other regimes.
stand-ins: $(VENV)/.extra-test
	$(IN_BENCHMARKS) python -m stand_ins fit && python -m stand_ins test $(ARGS)
