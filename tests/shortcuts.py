"""Less learning, for the tests that are about something else. tests/unit checks accuracy with the usual amount."""

from kg_neo4j.completion import cold_start
from kg_neo4j.completion.ranking import ranker
from kg_neo4j.datasets import holdout
from kg_neo4j.training import trainer
from kg_neo4j.training.learning_rate import Schedule


def learn_less(set_attribute, folds=3):
    set_attribute(holdout, "MOST_FOLDS", folds)
    set_attribute(ranker, "STEP_RANGE", (80, ranker.STEP_RANGE[1]))
    set_attribute(cold_start, "MOST_STEPS", 80)
    set_attribute(cold_start, "NODES_LEARNT_FROM", 100)


def train_briefly(set_attribute, most_steps=60):
    set_attribute(trainer, "Schedule", lambda steps, *rest: Schedule(min(steps, most_steps), *rest))
