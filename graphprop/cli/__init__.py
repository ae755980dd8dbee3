"""The `graphprop` command."""

from . import backends, check, classify, demo, health
from .app import main

main.add_command(check.check)
main.add_command(health.diagnose)
main.add_command(health.tune)
main.add_command(health.repair)
main.add_command(classify.fit)
main.add_command(classify.predict)
main.add_command(backends.backends)
main.add_command(demo.demo)

__all__ = ["main"]
