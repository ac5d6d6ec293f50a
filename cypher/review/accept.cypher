// Turn a prediction into an edge of your own. Change the WHERE to accept many at once.
// :param source => 'Germany'
// :param type => 'BORDERS'
// :param target => 'Austria'
MATCH (a)-[p {kgNeo4j: true}]->(b)
WHERE a.name = $source AND type(p) = 'PREDICTED_' + $type AND b.name = $target
WITH a, p, b, substring(type(p), 10) AS type
CALL (a, p, b, type) {
  WITH * WHERE NOT EXISTS { (a)-[stored]->(b) WHERE type(stored) = type }
  CREATE (a)-[:$(type) {kgNeo4jAccepted: datetime(), kgNeo4jRun: p.run, kgNeo4jConfidence: p.confidence}]->(b)
}
DELETE p
RETURN count(*) AS accepted
