// One node's predictions, in both directions. Give `n` its label so that an index can find it.
// :param name => 'Germany'
MATCH (n {name: $name})-[p {kgNeo4j: true}]-(other)
WHERE type(p) STARTS WITH 'PREDICTED_'
RETURN substring(type(p), 10) AS type, startNode(p) = n AS outgoing, other.name AS other, p.confidence AS confidence
ORDER BY confidence DESC
