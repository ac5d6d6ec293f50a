// An untyped pattern that sees only your own edges. For a longer path: (()-[r WHERE r.kgNeo4j IS NULL]-()){1,3}.
// :param name => 'Germany'
MATCH ({name: $name})-[r WHERE r.kgNeo4j IS NULL]-(other)
RETURN type(r) AS type, other.name AS other
