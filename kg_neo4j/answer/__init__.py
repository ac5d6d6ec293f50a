"""The engines that infer answers to multi-hop questions."""
