"""One trainer and one ranker of candidates, for every model."""
