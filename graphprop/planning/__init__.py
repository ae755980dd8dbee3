"""Chooses among ways to do the same work. A plan is a pure function of sizes and trials."""
