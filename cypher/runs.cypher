// The latest runs, and what each changed.
MATCH (r:KgNeo4jRun)
RETURN r.id AS run, r.started AS started, r.status AS status, r.written AS written, r.removed AS removed
ORDER BY started DESC
LIMIT 20
