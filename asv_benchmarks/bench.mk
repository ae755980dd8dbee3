.PHONY: bench papers

# BENCH is a regular expression that picks benchmarks, such as BENCH=GraphRecall.
bench: $(VENV)/.extra-test $(VENV)/.extra-bench
	cd asv_benchmarks && $(abspath $(BIN))/asv machine --yes >/dev/null && \
		$(abspath $(BIN))/asv run -E existing:$(abspath $(BIN))/python --show-stderr --bench '$(or $(BENCH),.)'

papers: $(VENV)/.extra-test
	cd asv_benchmarks && $(abspath $(BIN))/python -m reproductions.tester_paper $(ARGS) && \
		$(abspath $(BIN))/python -m reproductions.classifier_paper $(ARGS)
