"""HTML pages that hold all they need: a run's report, and a query drawn step by step."""
