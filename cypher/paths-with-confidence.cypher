// The nodes two hops away over stored and predicted edges, each by its best product of confidences.
// :param name => 'Germany'
// :param type => 'BORDERS'
MATCH ({name: $name})(()-[hops WHERE type(hops) IN [$type, 'PREDICTED_' + $type]]-()){2}(other)
WITH other, reduce(product = 1.0, r IN hops | product * CASE WHEN r.kgNeo4j THEN r.confidence ELSE 1 END) AS product
RETURN other.name AS other, max(product) AS confidence
ORDER BY confidence DESC
LIMIT 50
