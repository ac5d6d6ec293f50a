// Remove a prediction for good. Change the WHERE to reject many at once.
// :param source => 'Germany'
// :param type => 'BORDERS'
// :param target => 'Spain'
MATCH (a)-[p {kgNeo4j: true}]->(b)
WHERE a.name = $source AND type(p) = 'PREDICTED_' + $type AND b.name = $target
CREATE (:KgNeo4jRejection {source: elementId(a), type: substring(type(p), 10), target: elementId(b), at: datetime()})
DELETE p
RETURN count(*) AS rejected
