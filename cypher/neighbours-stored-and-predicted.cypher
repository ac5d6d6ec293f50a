// A node's neighbours by one type: the stored ones at 1, and the predicted ones above a bar.
// In your own query, write the types out: -[r:BORDERS|PREDICTED_BORDERS]-.
// :param name => 'Germany'
// :param type => 'BORDERS'
// :param minConfidence => 0.5
MATCH ({name: $name})-[r]-(other)
WHERE type(r) = $type OR type(r) = 'PREDICTED_' + $type AND r.kgNeo4j AND r.confidence >= $minConfidence
RETURN other.name AS other, max(CASE WHEN r.kgNeo4j THEN r.confidence ELSE 1.0 END) AS confidence
ORDER BY confidence DESC
